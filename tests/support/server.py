"""A scripted Chat Completions server on loopback. Nothing it says comes from a model."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Http:
    """A response sent as it is. `body` is bytes, text, or anything that JSON can hold."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


DROP = object()  # Close the connection without a word.
HANG = object()  # Say nothing until the server stops.


@dataclass
class Seen:
    """A request that reached the server."""

    method: str
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def system(self):
        return self.messages[0]["content"]

    @property
    def text(self):
        """All that was said to the model."""
        return "\n".join(str(message.get("content") or "") for message in self.messages)

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def turn(self):
        """0 for the first request of a conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)


def call(name, /, **arguments):
    return {"id": "", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def completion(seen, text=None, calls=(), finish=None):
    message = {"role": "assistant", "content": text, **({"tool_calls": list(calls)} if calls else {})}
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    usage = {"prompt_tokens": len(seen.raw) // 4, "completion_tokens": len(json.dumps(message)) // 4}
    return Http(body={"id": "scripted", "object": "chat.completion", "choices": [choice], "usage": usage})


class ScriptedServer(ThreadingHTTPServer):
    """`script(seen)` returns text, a dict (sent as JSON text), a list of calls, an `Http`, DROP or HANG."""

    request_queue_size = 512

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.seen = []
        self.stopping = threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionError
        seen = Seen(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        self.server.seen.append(seen)
        answer = self.server.script(seen)
        if answer is HANG:
            self.server.stopping.wait()
        if answer is HANG or answer is DROP:
            raise ConnectionError
        if isinstance(answer, list):
            answer = completion(seen, calls=answer)
        elif not isinstance(answer, Http):
            answer = completion(seen, answer if isinstance(answer, str) else json.dumps(answer))
        self._send(answer)

    do_GET = do_POST

    def _send(self, answer):
        body = answer.body if isinstance(answer.body, bytes | str) else json.dumps(answer.body)
        body = body.encode() if isinstance(body, str) else body
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

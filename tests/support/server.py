"""A scripted Chat Completions server on loopback. Nothing it says comes from a model."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Http:
    """A response sent as it is. `body` is bytes, text, or anything that JSON can hold.

    With `events`, a request for a stream gets `events(body)`, which gives the bytes of each event.
    """

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    events: object = None


@dataclass
class Stream:
    """A chunked response. Each piece is sent as soon as `pieces` gives it, and is bytes, DROP or HANG."""

    pieces: object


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
    def wants_stream(self):
        return (
            "alt=sse" in self.path
            or self.path.endswith("-stream")
            or bool(self.raw and self.body.get("stream"))
        )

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
    body = {"id": "scripted", "object": "chat.completion", "choices": [choice], "usage": usage}
    return Http(body=body, events=chat_events)


def event(data, name=None):
    return ((f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n").encode()


def thirds(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text) or 1, size)]


def chat_events(body):
    """A Chat Completions reply as a stream, with its text and each call's arguments in pieces."""
    choice = body["choices"][0]
    message = dict(choice["message"])
    text, calls = message.pop("content", None), message.pop("tool_calls", None) or ()
    deltas = [message, *({"content": piece} for piece in (thirds(text) if isinstance(text, str) else [text]))]
    for index, each in enumerate(calls):
        given = each["function"].get("arguments")
        first, *rest = thirds(given) if isinstance(given, str) else [given]
        opening = {**each, "index": index, "function": {**each["function"], "arguments": first}}
        deltas.append({"tool_calls": [opening]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in rest]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    chunks.append({"choices": [], "usage": body.get("usage")})
    return [*map(event, chunks), b"data: [DONE]\n\n"]


class ScriptedServer(ThreadingHTTPServer):
    """`script(seen)` gives text, a dict (sent as JSON), a list of calls, `Http`, `Stream`, DROP or HANG."""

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
        self._fail_on(answer)
        if isinstance(answer, Stream):
            return self._stream(answer.pieces)
        if isinstance(answer, list):
            answer = completion(seen, calls=answer)
        elif not isinstance(answer, Http):
            answer = completion(seen, answer if isinstance(answer, str) else json.dumps(answer))
        if answer.events and seen.wants_stream:
            headers = {"Content-Type": "text/event-stream", **answer.headers}
            answer = Http(answer.status, b"".join(answer.events(answer.body)), headers)
        return self._send(answer)

    do_GET = do_POST

    def _fail_on(self, answer):
        if answer is HANG:
            self.server.stopping.wait()
        if answer is HANG or answer is DROP:
            raise ConnectionError

    def _stream(self, pieces):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self._fail_on(piece)
            if piece:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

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

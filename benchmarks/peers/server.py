"""The model server of one run, in a process of its own. It also reads the caller's clocks.

It prints its port, reads the caller's process id, and prints what it saw once its stdin is closed.
"""

import asyncio
import json
import socket
import sys
import time
from collections.abc import Iterator

from aiohttp import web

from benchmarks.peers.script import Job, Json, answer

CHARACTERS_A_TOKEN, SECONDS_A_TOKEN = 4, 0.01


def processor_seconds(pid: int) -> float:
    """The CPU time of all of a process's threads. The clock's id is Linux's `clock_getcpuclockid(pid)`."""
    return time.clock_gettime(~pid << 3 | 2)


async def serve(job: Job, listener: socket.socket, pid: int) -> list[Json]:
    seen: list[Json] = []

    async def complete(request: web.Request) -> web.StreamResponse:
        arrived, body = time.monotonic(), await request.read()
        try:
            call, message = answer(job, json.loads(body))
        except ValueError as error:
            return web.json_response({"error": {"message": str(error)}}, status=400)
        due = arrived + (job.delay if call.kind in ("work", "verdict") else 0)
        if not job.stream:
            await asyncio.sleep(due - time.monotonic())
        clocks = {"arrived": arrived, "answered": max(due, time.monotonic()), "cpu": processor_seconds(pid)}
        seen.append({"call": call, "size": len(body), **clocks})
        completion = _completion(message, len(seen), len(body) // CHARACTERS_A_TOKEN)
        return await _stream(request, completion, due) if job.stream else web.json_response(completion)

    app = web.Application(client_max_size=2**24)
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()
    return seen


async def _stream(request: web.Request, completion: Json, due: float) -> web.StreamResponse:
    """Send an event for each token, at a model's pace, so that the last one goes at `due`."""
    head = {**completion, "object": "chat.completion.chunk", "usage": None}
    choice = completion["choices"][0]
    steps = [(delta, None) for delta in _deltas(choice["message"])] + [({}, choice["finish_reason"])]
    chunks = [{**head, "choices": [{"index": 0, "delta": d, "finish_reason": end}]} for d, end in steps]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    for number, chunk in enumerate(chunks, 1):
        await asyncio.sleep(due - (len(chunks) - number) * SECONDS_A_TOKEN - time.monotonic())
        await response.prepare(request)
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
    usage = {**head, "choices": [], "usage": completion["usage"]}
    await response.write_eof(f"data: {json.dumps(usage)}\n\ndata: [DONE]\n\n".encode())
    return response


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant"}
    yield from ({"content": token} for token in _tokens(message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for token in _tokens(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": token}}]}


def _tokens(text: str) -> list[str]:
    return [text[start : start + CHARACTERS_A_TOKEN] for start in range(0, len(text), CHARACTERS_A_TOKEN)]


def _completion(message: Json, number: int, tokens: int) -> Json:
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": "scripted",
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20},
    }


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listening:
        print(listening.getsockname()[1], flush=True)
        print(json.dumps(asyncio.run(serve(Job(**json.loads(sys.argv[1])), listening, int(input())))))

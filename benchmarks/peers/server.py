"""The model server of one run, in a process of its own. It also reads the caller's clocks.

It prints its port, reads the caller's process id, and prints what it saw once its stdin is closed.
"""

import asyncio
import json
import socket
import sys
import time

from aiohttp import web

from benchmarks.peers.script import Job, Json, answer


def processor_seconds(pid: int) -> float:
    """The CPU time of all of a process's threads. The clock's id is Linux's `clock_getcpuclockid(pid)`."""
    return time.clock_gettime(~pid << 3 | 2)


async def serve(job: Job, listener: socket.socket, pid: int) -> list[Json]:
    seen: list[Json] = []

    async def complete(request: web.Request) -> web.Response:
        arrived, body = time.monotonic(), await request.read()
        try:
            call, message = answer(job, json.loads(body))
        except ValueError as error:
            return web.json_response({"error": {"message": str(error)}}, status=400)
        if call.kind in ("work", "verdict"):
            await asyncio.sleep(arrived + job.delay - time.monotonic())
        clocks = {"arrived": arrived, "answered": time.monotonic(), "cpu": processor_seconds(pid)}
        seen.append({"call": call, "size": len(body), **clocks})
        return web.json_response(_completion(message, len(seen), len(body) // 4))

    app = web.Application(client_max_size=2**24)
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()
    return seen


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

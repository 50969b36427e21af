"""Running one of Fleet's sending scripts in a process of its own.

A process can be ended when a server hangs, which a thread cannot. It also keeps a library's log, which shows
secret URLs, out of the log of a program that uses Fleet's Python API.
"""

import asyncio
import contextlib
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from fleet.types.messages import Json

SILENCE_SECONDS = 15.0


async def run_script(
    script: Path,
    job: Json,
    env: Mapping[str, str],
    on_reply: Callable[[Json], None],
    silence: float = SILENCE_SECONDS,
) -> str:
    """Give a script its job on stdin, and pass on each line of JSON that it prints.

    It is killed after `silence` seconds without a line. The result says why any work got no reply.
    """
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        # With -P, neither the workspace nor the script's folder can shadow a module.
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", script, env=env, stdin=pipe, stdout=pipe, stderr=nowhere
        )
    except OSError as error:
        return f"the sender could not start ({error.strerror})"
    assert process.stdin and process.stdout
    try:
        process.stdin.write(json.dumps(job).encode())
        process.stdin.close()
        while line := await asyncio.wait_for(process.stdout.readline(), silence):
            with contextlib.suppress(ValueError):  # A library may print too.
                on_reply(json.loads(line))
        return f"the sender ended with the code {await asyncio.wait_for(process.wait(), silence)}"
    except TimeoutError:
        return f"there was no answer in {silence:g} seconds"
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()

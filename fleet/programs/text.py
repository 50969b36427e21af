"""The `text` protocol: a program reads its task on stdin, prints its answer, and exits with 0."""

import asyncio
import codecs

from fleet.programs.launch import RunningProgram
from fleet.programs.transcript import Transcript


async def run_text(running: RunningProgram, prompt: str, transcript: Transcript) -> None:
    """Give the program its prompt, and read its answer into the transcript."""

    async def give_prompt() -> None:
        await running.send(f"{prompt}\n".encode(errors="backslashreplace"))
        running.stdin.close()

    # Both at once, since a program may print before it has read everything.
    giving = asyncio.create_task(give_prompt())
    decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
    try:
        while piece := await running.stdout.read(2**16):
            transcript.add_text(decoder.decode(piece))
        transcript.add_text(decoder.decode(b"", final=True))
        await running.require_clean_exit()
    finally:
        giving.cancel()

"""Running an adapter's command, with limits on its time and output. No process of it is left running."""

import asyncio
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from fleet.config.adapter import Adapter
from fleet.parsing.source import encoding_of
from fleet.workspace.sandbox.reaper import supervised

LARGEST_REPORT = 50_000_000

_TOO_LARGE = f"the output is larger than the limit of {LARGEST_REPORT:,} bytes"
_GRACE = 1.5


@dataclass(frozen=True, slots=True)
class AdapterOutput:
    """The result of running an adapter's command.

    `log` is what the tool printed apart from its report. `problem` says why there is no report.
    """

    report: str = ""
    exit_code: int | None = 0
    log: str = ""
    problem: str | None = None


async def run_tool(adapter: Adapter, folder: Path) -> AdapterOutput:
    """Run the command, and take its report from stdout or from the adapter's `output` file."""
    if adapter.output is None:
        return await _run(adapter, folder)
    file = folder / adapter.output
    before = _version(file)
    result = await _run(adapter, folder)
    report, problem = "", result.problem
    if not problem and _version(file) in (None, before):
        problem = f"the command did not write {adapter.output}"
    if not problem:
        report, problem = _read(file)
    return AdapterOutput(report, result.exit_code, result.log or result.report, problem)


def _version(file: Path) -> tuple[int, ...] | None:
    """Return a value that changes on every write, to detect a stale report without deleting the file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(file: Path) -> tuple[str, str | None]:
    try:
        if not file.is_file():
            return "", f"{file.name} is not a plain file"
        if file.stat().st_size > LARGEST_REPORT:
            return "", _TOO_LARGE
        return _decoded(file.read_bytes()), None
    except OSError as error:
        return "", f"cannot read {file.name}: {error.strerror}"


async def _run(adapter: Adapter, folder: Path) -> AdapterOutput:
    pipe = asyncio.subprocess.PIPE
    reapers_end, our_end = os.pipe()
    # The reaper ends all that the command started once this pipe closes, as it does if Fleet dies.
    end = os.fdopen(our_end, "wb").close
    try:
        process = await asyncio.create_subprocess_exec(
            *supervised(["/bin/sh", "-c", adapter.command], reapers_end),
            cwd=folder,
            env=os.environ,  # Not `home.env`, which holds the keys of `.env`.
            stdin=asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            pass_fds=[reapers_end],
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        end()
        return AdapterOutput(exit_code=None, problem=f"the command could not be started: {error}")
    finally:
        os.close(reapers_end)
    assert process.stdout and process.stderr
    out, err = bytearray(), bytearray()

    async def collect(stream: asyncio.StreamReader, kept: bytearray) -> None:
        while piece := await stream.read(2**16):
            if len(out) + len(err) <= LARGEST_REPORT:
                kept += piece
            else:
                end()

    finished = asyncio.gather(collect(process.stdout, out), collect(process.stderr, err), process.wait())
    try:
        in_time, _ = await asyncio.wait([finished], timeout=adapter.timeout)
    finally:
        end()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(finished, _GRACE)
    if len(out) + len(err) > LARGEST_REPORT:
        return AdapterOutput(exit_code=None, problem=_TOO_LARGE)
    if not in_time:
        return AdapterOutput("", None, _decoded(err), f"timed out after {adapter.timeout:g} s")
    return AdapterOutput(_decoded(out), process.returncode, _decoded(err))


def _decoded(content: bytes | bytearray) -> str:
    return content.decode(encoding_of(bytes(content[:4])), errors="replace")

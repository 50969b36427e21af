"""Finding out whether a program starts, for `fleet doctor`. It gets no task, no project and no network."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from fleet.programs.launch import ProgramFailed, RunningProgram, prepare_launch, start_program
from fleet.programs.transcript import Transcript
from fleet.prompts import excerpt
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.program import Program
from fleet.types.text import listed, tail
from fleet.workspace import open_workspace

HANDSHAKE_SECONDS = 60
# A `text` program that lasts this long is taken to be waiting for its task.
WAITING_SECONDS = 1.5


async def probe_program(agent: Agent, program: Program, home: HomeConfig) -> str:
    """Start a program in its sandbox, and return what was found. Raises `FleetError` if it does not start."""
    launch, running = prepare_launch(agent, program, home), None
    lacking = [f"Of what it is granted, {listed(launch.lacking)}."] if launch.lacking else []
    with tempfile.TemporaryDirectory(prefix="fleet-") as scratch:
        (empty := Path(scratch, "workspace")).mkdir()
        workspace = open_workspace(
            empty, store=Path(scratch, "run"), protected=home.protected, sandbox=home.sandbox
        )
        try:
            async with start_program(launch, await workspace.fork("probe"), False) as running:
                found = await (_shake_hands if program.protocol == "acp" else _wait)(running)
        except ProgramFailed as error:
            redact = Secrets.of(home).with_keys(running.keys if running else ()).redact
            said = [f"{program.name} {excerpt(redact(str(error)), 400).rstrip('.')}.", *lacking]
            stderr = tail(redact(running.stderr), 400) if running else ""
            raise FleetError(
                " ".join([*said, f"Its stderr ends: {stderr}" if stderr else ""]).strip()
            ) from None
    if withheld := [name for name in home.project.env if name not in program.env]:
        lacking.append(f"Of `project.env` it lacks {listed(withheld)}: add what its tests need to its `env`.")
    started = f"{program.name} starts in the sandbox{found}. Its login and hosts were not tried."
    return " ".join([started, *lacking])


async def _shake_hands(running: RunningProgram) -> str:
    from fleet.programs.acp_client import greet

    transcript = Transcript(Secrets(running.keys), lambda *_, **__: None)
    try:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            name = await greet(running, transcript)
    except TimeoutError:
        raise ProgramFailed(f"did not answer ACP's handshake within {HANDSHAKE_SECONDS} s") from None
    return " and speaks ACP" + (f", as {transcript.shown(name)[:100]}" if name else "")


async def _wait(running: RunningProgram) -> str:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(WAITING_SECONDS):
            await running.require_clean_exit(" before it was given a task")
    return ""

"""Running one confined command, with a clean environment, limits on output and time, and no leftovers."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fleet.types.work import Command
from fleet.workspace.sandbox.backends import SandboxBackend
from fleet.workspace.sandbox.denials import add_denial_notes
from fleet.workspace.sandbox.policy import PathRule, SandboxPolicy

LONGEST_OUTPUT = 10 * 2**20
TIMED_OUT, CANNOT_START = 124, 126
_GRACE = 1.5
_ENVIRONMENT = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "TERM": "dumb",
    # Python checks cached bytecode by size and whole seconds, so it could miss a quick edit.
    "PYTHONDONTWRITEBYTECODE": "1",
}
# Variables with these prefixes are set only inside the sandbox. Outside it, they would make the programs
# that set the sandbox up load an agent's code.
_LOADS_CODE = ("LD_", "DYLD_", "GCONV_")


class _Output:
    """The start and the end of what a command prints."""

    def __init__(self) -> None:
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0

    async def collect(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        half = LONGEST_OUTPUT // 2
        while piece := await process.stdout.read(2**16):
            room = half - len(self._head)
            self._head += piece[:room]
            self._tail += piece[room:]
            excess = max(0, len(self._tail) - half)
            del self._tail[:excess]
            self._dropped += excess
        await process.wait()

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes of output left out]\n" if self._dropped else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


async def run_confined(
    sandbox: SandboxBackend,
    policy: SandboxPolicy,
    command: str,
    timeout: float,
    network: bool,
    env: Mapping[str, str],
) -> Command:
    """Run a shell command in a sandbox, with a temporary HOME, and end every process that it started."""
    scratch = tempfile.TemporaryDirectory(prefix="fleet-", ignore_cleanup_errors=True)
    try:
        home = os.path.realpath(scratch.name)
        for name, target in policy.links.items():
            Path(home, name).parent.mkdir(parents=True, exist_ok=True)
            Path(home, name).symlink_to(target)
        policy = replace(policy, rules=(*policy.rules, PathRule("write", Path(home))))
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        # Java ignores TMPDIR, and only a sandbox that can mount folders has a /tmp of its own.
        java = {} if sandbox.can_mount else {"JAVA_TOOL_OPTIONS": f'-Djava.io.tmpdir="{home}"'}
        env = {**_ENVIRONMENT, **java, "HOME": home, "TMPDIR": home, **policy.env, **env}
        inside = [f"{name}={env.pop(name)}" for name in list(env) if name.startswith(_LOADS_CODE)]
        argv = await asyncio.to_thread(sandbox.wrap, policy, network)
        argv += [*(["/usr/bin/env", *inside] if inside else []), shell, "-c", command]
        done = await _run(command, argv, policy.folder, env, timeout)
        return (
            replace(done, output=add_denial_notes(done.output, sandbox.denials)) if done.exit_code else done
        )
    finally:
        await asyncio.to_thread(scratch.cleanup)


async def _run(
    command: str, argv: list[str], folder: Path, env: Mapping[str, str], timeout: float
) -> Command:
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")), *argv),
            cwd=folder,
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Command(command, CANNOT_START, f"The command could not be started: {error}")
    assert process.stdin
    output, timed_out = _Output(), False
    try:
        async with asyncio.timeout(timeout):
            await output.collect(process)
    except TimeoutError:
        timed_out = True
    finally:
        process.stdin.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                await output.collect(process)
    code = TIMED_OUT if timed_out or process.returncode is None else process.returncode
    return Command(command, code, output.text(), timed_out)

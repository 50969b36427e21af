"""Running one confined command, with a clean environment, limits on output and time, and no leftovers."""

import asyncio
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from fleet.types.agent import Network
from fleet.types.work import Command
from fleet.workspace.sandbox.backends import SandboxBackend
from fleet.workspace.sandbox.denials import add_denial_notes, add_refused_hosts, with_hosts
from fleet.workspace.sandbox.policy import PathRule, SandboxPolicy
from fleet.workspace.sandbox.reaper import supervised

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


class CannotStart(Exception):
    """The operating system would not start a command. The message says why."""


@dataclass(frozen=True, slots=True)
class ConfinedProcess:
    """A command that is running in a sandbox. `refused_hosts` returns those that its proxy has refused."""

    process: asyncio.subprocess.Process
    home: Path
    refused_hosts: Callable[[], tuple[str, ...]]
    _lifeline: BinaryIO

    def kill(self) -> None:
        """Have the command ended, with all that it started."""
        with contextlib.suppress(OSError, ValueError), self._lifeline:
            self._lifeline.write(b".")

    async def end(self) -> None:
        """Kill the command and wait for it. What is left of its output is dropped, so none may be reading."""
        self.kill()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                for stream in filter(None, (self.process.stdout, self.process.stderr)):
                    while await stream.read(2**16):
                        pass
                await self.process.wait()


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
    network: Network,
    env: Mapping[str, str],
) -> Command:
    """Run a shell command in a sandbox, and return its exit code and output."""
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    try:
        async with start_confined(sandbox, policy, [shell, "-c", command], network, env) as running:
            done = await _collect(command, running, timeout)
    except CannotStart as error:
        return Command(command, CANNOT_START, f"The command could not be started: {error}")
    hosts = network if isinstance(network, tuple) else ()
    denials = with_hosts(sandbox.denials, hosts) if done.exit_code else ()
    output = add_denial_notes(done.output, denials) if denials else done.output
    return replace(done, output=add_refused_hosts(output, done.refused_hosts, hosts))


async def _collect(command: str, running: ConfinedProcess, timeout: float) -> Command:
    process, output, timed_out = running.process, _Output(), False
    try:
        async with asyncio.timeout(timeout):
            await output.collect(process)
    except TimeoutError:
        timed_out = True
        running.kill()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                await output.collect(process)
    code = TIMED_OUT if timed_out or process.returncode is None else process.returncode
    return Command(command, code, output.text(), timed_out, running.refused_hosts())


@contextlib.asynccontextmanager
async def start_confined(
    sandbox: SandboxBackend,
    policy: SandboxPolicy,
    words: Sequence[str],
    network: Network,
    env: Mapping[str, str],
    *,
    interactive: bool = False,
) -> AsyncIterator[ConfinedProcess]:
    """Start a program in a sandbox, with a temporary HOME. Every process of it ends with the block.

    If it is `interactive`, it has pipes for stdin and stderr. Otherwise it has no input, and stderr goes to
    stdout. Raises `CannotStart`.
    """
    async with contextlib.AsyncExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="fleet-", ignore_cleanup_errors=True)
        stack.push_async_callback(asyncio.to_thread, scratch.cleanup)
        home = os.path.realpath(scratch.name)
        policy = replace(policy, rules=(*policy.rules, PathRule("write", Path(home))))
        # Java ignores TMPDIR, and only a sandbox that can mount folders has a /tmp of its own.
        java = {} if sandbox.can_mount else {"JAVA_TOOL_OPTIONS": f'-Djava.io.tmpdir="{home}"'}
        env = {**_ENVIRONMENT, **java, "HOME": home, "TMPDIR": home, **policy.env, **env}
        inside = [f"{name}={env.pop(name)}" for name in list(env) if name.startswith(_LOADS_CODE)]
        argv = await asyncio.to_thread(sandbox.wrap, policy, network is True)
        by_host = None
        if isinstance(network, tuple):
            from fleet.workspace.sandbox.host_network import HostNetwork

            by_host = await stack.enter_async_context(contextlib.aclosing(HostNetwork(network)))
            argv, env = argv + by_host.prefix, env | by_host.variables
        argv += [*(["/usr/bin/env", *inside] if inside else []), *words]
        reapers_end, our_end = os.pipe()
        lifeline = stack.enter_context(os.fdopen(our_end, "wb", buffering=0))
        try:
            _fill_home(Path(home), policy)
            process = await asyncio.create_subprocess_exec(
                *supervised(argv, reapers_end, home),
                cwd=policy.folder,
                env=env,
                stdin=asyncio.subprocess.PIPE if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE if interactive else asyncio.subprocess.STDOUT,
                pass_fds=[reapers_end, *([by_host.channel] if by_host else [])],
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise CannotStart(str(error)) from error
        finally:
            os.close(reapers_end)
        running = ConfinedProcess(
            process, Path(home), lambda: by_host.proxy.refused if by_host else (), lifeline
        )
        stack.push_async_callback(running.end)
        if by_host:
            await by_host.open()
        yield running


def _fill_home(home: Path, policy: SandboxPolicy) -> None:
    # The copies come first, so that none is written through a link into the user's own folders.
    for name, original in policy.copies.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, home / name)
        (home / name).chmod(0o700 if os.access(original, os.X_OK) else 0o600)
    for name, target in policy.links.items():
        if not os.path.lexists(home / name):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(target)

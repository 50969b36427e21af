"""Running a check's command in the sandbox, and describing how it ended."""

from fleet.types.errors import Reason, Stop
from fleet.types.work import Command
from fleet.workspace import PrivateCopy
from fleet.workspace.sandbox.backends import NoSandbox

TIMEOUT_SECONDS = 600


async def execute(command: str, tree: PrivateCopy, seconds: float | None = None) -> Command:
    """Run a command in a copy. If there is no sandbox, the check cannot be decided, so this raises `Stop`."""
    try:
        return await tree.run(command, timeout=seconds or TIMEOUT_SECONDS)
    except NoSandbox as error:
        raise Stop(Reason.AGENT_ERROR, str(error)) from error


def succeeded(done: Command) -> bool:
    return done.exit_code == 0 and not done.timed_out


def describe_exit(done: Command) -> str:
    return f"was stopped after {TIMEOUT_SECONDS} s" if done.timed_out else f"exited {done.exit_code}"

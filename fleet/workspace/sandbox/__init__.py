"""Running a command under the operating system's sandbox."""

from fleet.workspace.sandbox.backends import NoSandbox, choose_sandbox, sandbox_name, why_not_bubblewrap
from fleet.workspace.sandbox.process import run_confined

__all__ = ["NoSandbox", "choose_sandbox", "run_confined", "sandbox_name", "why_not_bubblewrap"]

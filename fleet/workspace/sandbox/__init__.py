"""Running a command under the operating system's sandbox."""

from fleet.workspace.sandbox.choice import NoSandbox, choose_sandbox, sandbox_name
from fleet.workspace.sandbox.process import run_confined

__all__ = ["NoSandbox", "choose_sandbox", "run_confined", "sandbox_name"]

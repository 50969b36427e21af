"""Which sandbox confines commands on this machine."""

from collections.abc import Callable
from dataclasses import dataclass

from fleet.contracts.errors import FleetError
from fleet.contracts.home import SandboxChoice
from fleet.workspace.sandbox import bubblewrap, landlock, seatbelt
from fleet.workspace.sandbox.cell import Cell


class NoSandbox(FleetError):
    """A command was not run, because nothing here can confine it."""


@dataclass(frozen=True, slots=True)
class Sandbox:
    """`problem` says why it cannot be used here. `wrap` gives the words that go before a command."""

    label: str
    problem: Callable[[], str | None]
    wrap: Callable[[Cell, bool], list[str]]
    moves_folders: bool = False


_SANDBOXES = {
    "bubblewrap": Sandbox("bubblewrap", bubblewrap.problem, bubblewrap.wrap, moves_folders=True),
    "landlock": Sandbox("landlock (weaker than bubblewrap)", landlock.problem, landlock.wrap),
    "seatbelt": Sandbox("seatbelt (untested)", seatbelt.problem, seatbelt.wrap),
    "none": Sandbox("none (commands are not confined)", lambda: None, lambda cell, network: []),
}


def choose_sandbox(choice: SandboxChoice) -> Sandbox:
    problems = []
    for name in ("bubblewrap", "landlock", "seatbelt") if choice == "auto" else (choice,):
        if not (problem := _SANDBOXES[name].problem()):
            return _SANDBOXES[name]
        problems.append(f"{name}: {problem}")
    raise NoSandbox(
        f"No sandbox can confine commands here ({'; '.join(problems)}). On Linux, install bubblewrap "
        "(apt install bubblewrap) and allow user namespaces. To run commands unconfined, with all your "
        "rights, set `sandbox: none` in agents/fleet.yaml."
    )


def sandbox_name(choice: SandboxChoice = "auto") -> str:
    """The sandbox in use, then any caveat in brackets. It raises NoSandbox if there is none."""
    return choose_sandbox(choice).label

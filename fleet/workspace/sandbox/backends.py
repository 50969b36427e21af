"""Which sandbox confines commands on this machine."""

from collections.abc import Callable
from dataclasses import dataclass

from fleet.types.errors import FleetError
from fleet.types.home import SandboxChoice
from fleet.workspace.sandbox import bubblewrap, landlock, seatbelt
from fleet.workspace.sandbox.denials import BUBBLEWRAP, LANDLOCK, SEATBELT, Denial
from fleet.workspace.sandbox.policy import SandboxPolicy


class NoSandbox(FleetError):
    """A command was not run, because nothing here can confine it."""


@dataclass(frozen=True, slots=True)
class SandboxBackend:
    """`problem` says why it cannot be used here. `wrap` gives the words that go before a command.

    `denials` are the things that it refuses and that ordinary programs try.
    """

    label: str
    problem: Callable[[], str | None]
    wrap: Callable[[SandboxPolicy, bool], list[str]]
    denials: tuple[Denial, ...] = ()
    moves_folders: bool = False


_SANDBOXES = {
    "bubblewrap": SandboxBackend(
        "bubblewrap", bubblewrap.problem, bubblewrap.wrap, BUBBLEWRAP, moves_folders=True
    ),
    "landlock": SandboxBackend(
        "landlock (weaker than bubblewrap)", landlock.problem, landlock.wrap, LANDLOCK
    ),
    "seatbelt": SandboxBackend("seatbelt (untested)", seatbelt.problem, seatbelt.wrap, SEATBELT),
    "none": SandboxBackend("none (commands are not confined)", lambda: None, lambda cell, network: []),
}


def choose_sandbox(choice: SandboxChoice) -> SandboxBackend:
    problems = []
    for name in ("bubblewrap", "landlock", "seatbelt") if choice == "auto" else (choice,):
        if not (problem := _SANDBOXES[name].problem()):
            return _SANDBOXES[name]
        problems.append(f"{name}: {problem}")
    raise NoSandbox(
        f"No sandbox can confine commands here ({'; '.join(problems)}). {bubblewrap.remedy()} To run "
        "commands unconfined, with all your rights, set `sandbox: none` in agents/fleet.yaml."
    )


def sandbox_name(choice: SandboxChoice = "auto") -> str:
    """The sandbox in use, then any caveat in brackets. It raises NoSandbox if there is none."""
    return choose_sandbox(choice).label


def why_not_bubblewrap(choice: SandboxChoice) -> str | None:
    """What made `auto` fall back to Landlock, and how to mend that. None if it did not."""
    if choice != "auto" or not (problem := bubblewrap.problem()) or landlock.problem():
        return None
    return f"bubblewrap cannot be used ({problem}). {bubblewrap.remedy()}"

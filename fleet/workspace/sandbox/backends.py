"""The sandbox backends, and choosing one that works on this machine."""

from collections.abc import Callable
from dataclasses import dataclass

from fleet.types.agent import Network
from fleet.types.errors import FleetError
from fleet.types.home import SandboxChoice
from fleet.workspace.sandbox import bubblewrap, landlock, seatbelt
from fleet.workspace.sandbox.denials import BUBBLEWRAP, LANDLOCK, SEATBELT, Denial
from fleet.workspace.sandbox.policy import SandboxPolicy


class NoSandbox(FleetError):
    """A command was not run, because nothing here can confine it."""


@dataclass(frozen=True, slots=True)
class SandboxBackend:
    """One way to confine a command.

    `problem` returns why it cannot be used here, and `wrap` the arguments that go before a command. `denials`
    are the things that it refuses and that ordinary programs try. `can_mount` says whether it can show a
    folder at another path, and `has_own_network` whether a command gets a network apart from this machine's.
    """

    label: str
    problem: Callable[[], str | None]
    wrap: Callable[[SandboxPolicy, bool], list[str]]
    denials: tuple[Denial, ...] = ()
    can_mount: bool = False
    has_own_network: bool = False


_SANDBOXES = {
    "bubblewrap": SandboxBackend(
        "bubblewrap", bubblewrap.problem, bubblewrap.wrap, BUBBLEWRAP, can_mount=True, has_own_network=True
    ),
    "landlock": SandboxBackend(
        "landlock (weaker than bubblewrap)", landlock.problem, landlock.wrap, LANDLOCK
    ),
    "seatbelt": SandboxBackend("seatbelt (untested)", seatbelt.problem, seatbelt.wrap, SEATBELT),
    "none": SandboxBackend("none (commands are not confined)", lambda: None, lambda policy, network: []),
}


def choose_sandbox(choice: SandboxChoice, network: Network = False) -> SandboxBackend:
    """Return the named backend, or for `auto` the first that works.

    Raises `NoSandbox` if there is none, or if `network` is a list of hosts that it cannot enforce.
    """
    sandbox = _first_that_works(choice)
    if isinstance(network, tuple) and not sandbox.has_own_network:
        remedy = why_not_bubblewrap(choice) or (
            "That runs only on Linux." if choice == "auto" else "Remove `sandbox` from agents/fleet.yaml."
        )
        raise NoSandbox(
            f"The policy allows only some hosts, and the sandbox here, {sandbox.label}, cannot enforce that: "
            f"a command would share this machine's network. It takes bubblewrap. {remedy}"
        )
    return sandbox


def _first_that_works(choice: SandboxChoice) -> SandboxBackend:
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
    """Return the sandbox's name, with any caveat in brackets. Raises `NoSandbox` if none works."""
    return choose_sandbox(choice).label


def why_not_bubblewrap(choice: SandboxChoice) -> str | None:
    """Return why `auto` fell back to Landlock and how to fix that, or None if it did not."""
    if choice != "auto" or not (problem := bubblewrap.problem()) or landlock.problem():
        return None
    return f"bubblewrap cannot be used ({problem}). {bubblewrap.remedy()}"

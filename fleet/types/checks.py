"""The one vocabulary of checks, for rubrics, graphs and eval cases."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from fleet.types.text import listed

# The `tool` of the approval that a doubtful change waits on, and the name that `--approve` takes for it.
TESTS_PASS = "tests_pass"


@dataclass(frozen=True, slots=True)
class FunctionRef:
    """A user's function, written `checks.py:name`."""

    file: Path
    name: str


@dataclass(frozen=True, slots=True)
class Check:
    """One check as a user configured it.

    `kind` is the name of its definition in `fleet.checks`, and `value` is what that definition parsed.
    """

    kind: str
    value: Any


@dataclass(frozen=True, slots=True)
class Proof:
    """What a project's tests show about a change. Each field holds names of tests.

    `proven_by` fail without the change's source files and pass with them. `changed_tests` existed before,
    and are edited, renamed, moved or deleted. `flaky` both failed and passed on the same files.
    """

    proven_by: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    changed_tests: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()

    def __add__(self, other: "Proof") -> "Proof":
        return Proof(*_united(self, other))

    @property
    def line(self) -> str:
        """The proof as the grader, the report and the page word it."""
        proven = f"Proven by {listed(self.proven_by)}." if self.proven_by else "No test proves this change."
        rest = {"Still failing": self.still_failing, "Changed tests": self.changed_tests, "Flaky": self.flaky}
        return " ".join([proven, *(f"{title}: {listed(names)}." for title, names in rest.items() if names)])


@dataclass(frozen=True, slots=True)
class Doubt:
    """Why the tests alone cannot accept a change.

    `about` names the tests and files that the reasons concern. A person sees the diff of `files`.
    """

    reasons: tuple[str, ...] = ()
    about: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    def __add__(self, other: "Doubt") -> "Doubt":
        return Doubt(*_united(self, other))


@dataclass(frozen=True, slots=True)
class CheckResult:
    """`label` is short, such as `contains "bug"`. `detail` says what was found.

    A check that ran tests has a `proof`. One that holds with a `doubt` does so only if a person agrees.
    """

    label: str
    held: bool
    detail: str = ""
    proof: Proof | None = None
    doubt: Doubt | None = None


def _united(one: Proof | Doubt, other: Proof | Doubt) -> list[tuple[str, ...]]:
    pairs = zip(astuple(one), astuple(other), strict=True)
    return [tuple(dict.fromkeys(mine + theirs)) for mine, theirs in pairs]

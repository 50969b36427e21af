"""Types for checks and their results. What each kind of check does is defined in `fleet.checks`."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from fleet.types.text import listed

# The `tool` of the approval that a doubtful change waits on, and the name that `--approve` takes for it.
TESTS_PASS = "tests_pass"


@dataclass(frozen=True, slots=True)
class FunctionRef:
    """A reference to a user's Python function, written `checks.py:name`."""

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
        return Proof(*_union(self, other))

    @property
    def fixes_nothing(self) -> bool:
        """Whether tests still fail, and none proves the change."""
        return bool(self.still_failing and not self.proven_by)

    @property
    def line(self) -> str:
        """The proof as one line of text, for the grader, the report and the run's page."""
        proven = f"Proven by {listed(self.proven_by)}." if self.proven_by else "No test proves this change."
        rest = {"Still failing": self.still_failing, "Changed tests": self.changed_tests, "Flaky": self.flaky}
        return " ".join([proven, *(f"{title}: {listed(names)}." for title, names in rest.items() if names)])


@dataclass(frozen=True, slots=True)
class Doubt:
    """The reasons why the tests alone cannot accept a change, so that a person has to decide.

    `about` names the tests and files that the reasons concern. The person is shown the diff of `files`.
    """

    reasons: tuple[str, ...] = ()
    about: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    def __add__(self, other: "Doubt") -> "Doubt":
        return Doubt(*_union(self, other))


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The result of running one check.

    `label` is short, such as `contains "bug"`, and `detail` says what was found. A check that ran tests has a
    `proof`. A check that holds with a `doubt` counts as passed only if a person agrees.
    """

    label: str
    held: bool
    detail: str = ""
    proof: Proof | None = None
    doubt: Doubt | None = None


def _union(one: Proof | Doubt, other: Proof | Doubt) -> list[tuple[str, ...]]:
    """Return the union of two records, field by field, in order and without repeats."""
    pairs = zip(astuple(one), astuple(other), strict=True)
    return [tuple(dict.fromkeys(mine + theirs)) for mine, theirs in pairs]

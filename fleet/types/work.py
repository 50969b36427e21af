"""An agent's task, and the evidence of what it did."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from fleet.types.checks import CheckResult, Doubt, Proof
from fleet.types.thread import Thread
from fleet.types.verdict import Verdict


@dataclass(frozen=True, slots=True)
class FileState:
    """One version of a file. `blob` identifies its content, or a link's target, in the run's store."""

    blob: str
    mode: Literal["file", "executable", "link"] = "file"


@dataclass(frozen=True, slots=True)
class FileChange:
    """The change to one file.

    `path` is relative to the workspace, with forward slashes. `before` is None for a new file, and `after`
    for a deleted one.
    """

    path: str
    before: FileState | None
    after: FileState | None


Patch = tuple[FileChange, ...]


@dataclass(frozen=True, slots=True, order=True)
class Dropped:
    """A change that an agent made in its private copy and that will not reach the workspace."""

    path: str
    why: str


def describe_dropped(dropped: Sequence[Dropped], most: int = 20) -> list[str]:
    """Return a line for each of the first changes, and one that counts the rest."""
    lines = [f"{each.path}: {each.why}" for each in dropped[:most]]
    return lines + [f"and {len(dropped) - most:,} more"] * (len(dropped) > most)


@dataclass(frozen=True, slots=True)
class Command:
    """A command that ran. `output` is stdout and stderr together. Its proxy refused `refused_hosts`."""

    command: str
    exit_code: int
    output: str
    timed_out: bool = False
    refused_hosts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Source:
    """A file or page that an agent really opened."""

    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Action:
    """An external tool call that was made, and cannot be taken back."""

    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the runtime saw an attempt do, as opposed to what the agent says it did.

    `tools` names each call that ran. `excerpted` names the tools whose output the agent saw only in part.
    `accepted` has a line for each of an orchestrator's own parts that passed. `dropped` has the changes that
    `patch` leaves out. `tested` has the results of `tests_pass`, oldest first, and `test_diff` the part of
    `diff` that their doubt is about. `parked` has a line for each piece of the task that the agent set aside.
    `conventions` holds the project's rules for the files in `patch`. `programs` names those that did work,
    whose own commands the runtime does not see.
    """

    tools: tuple[str, ...] = ()
    commands: tuple[Command, ...] = ()
    sources: tuple[Source, ...] = ()
    actions: tuple[Action, ...] = ()
    denied: tuple[str, ...] = ()
    excerpted: tuple[str, ...] = ()
    patch: Patch = ()
    diff: str = ""
    accepted: tuple[str, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    tested: tuple[CheckResult, ...] = ()
    test_diff: str = ""
    parked: tuple[str, ...] = ()
    conventions: tuple[Source, ...] = ()
    programs: tuple[str, ...] = ()

    @property
    def proof(self) -> Proof | None:
        """What the tests show, or None if none ran."""
        found = [result.proof for result in self._last_tested if result.proof]
        return sum(found, Proof()) if found else None

    @property
    def doubt(self) -> Doubt | None:
        found = [result.doubt for result in self._last_tested if result.doubt]
        return sum(found, Doubt()) if found else None

    @property
    def _last_tested(self) -> list[CheckResult]:
        return list({result.label: result for result in self.tested}.values())

    def __add__(self, later: "Evidence") -> "Evidence":
        """Join the evidence of two consecutive pieces of work.

        The patch is left out: it covers all changes so far, and the gate sets it.
        """
        return Evidence(
            self.tools + later.tools,
            self.commands + later.commands,
            self.sources + later.sources,
            self.actions + later.actions,
            self.denied + later.denied,
            self.excerpted + later.excerpted,
            accepted=self.accepted + later.accepted,
            dropped=self.dropped + later.dropped,
            tested=self.tested + later.tested,
            parked=self.parked + later.parked,
            programs=self.programs + later.programs,
        )


_EVIDENCE_LISTS = [each.name for each in fields(Evidence) if each.name not in ("patch", "diff", "test_diff")]


def merge_evidence(evidence: Iterable[Evidence]) -> Evidence:
    """Join the evidence of many pieces of work in one pass. A source that several opened is kept once."""
    pieces = list(evidence)
    lists: dict[str, Any] = {
        name: tuple(item for each in pieces for item in getattr(each, name)) for name in _EVIDENCE_LISTS
    }
    lists["sources"] = tuple(dict.fromkeys(lists["sources"]))
    return Evidence(**lists)


@dataclass(frozen=True, slots=True)
class Feedback:
    """What a retry is told about the attempt before it. `kept` holds the changes that it starts from."""

    output: str
    diff: str
    verdict: Verdict
    kept: Patch = ()


@dataclass(frozen=True, slots=True)
class Task:
    """What an agent is asked to do.

    `inputs` holds the outputs of the parts that it needs, by part id, and `thread` the earlier runs that its
    run follows up on.
    """

    text: str
    inputs: Mapping[str, str] = field(default_factory=dict)
    feedback: Feedback | None = None
    actions: tuple[Action, ...] = ()
    thread: Thread | None = None

    @property
    def kept(self) -> Patch:
        return self.feedback.kept if self.feedback else ()

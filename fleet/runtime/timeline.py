"""When each part and attempt of a run happened and what it did, read from the journal."""

import bisect
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fleet.gate.attempt import Attempt
from fleet.loop.tool_runner import ToolCallRecord
from fleet.orchestrator.dispatch import PartRecord
from fleet.runtime.report import outcomes_in
from fleet.store.journal import Entry, Journal
from fleet.store.steps import Step, load
from fleet.types.checks import CheckResult
from fleet.types.messages import Usage
from fleet.types.outcomes import Outcome, Part, Waiting, flatten

_ATTEMPT = re.compile(r"attempt-\d+|fallback")


@dataclass(slots=True)
class Span:
    """In seconds since the run began, not counting the time for which it was stopped."""

    start: float = math.inf
    end: float = 0.0

    @property
    def seconds(self) -> float:
        return max(0.0, self.end - self.start)

    def cover(self, start: float, end: float) -> None:
        self.start, self.end = min(self.start, start), max(self.end, end)


@dataclass(slots=True)
class AttemptTrace:
    """An attempt, or a fallback's answer. `ended` is None for one that a resume would take up again."""

    fallback: bool
    span: Span = field(default_factory=Span)
    calls: list[tuple[ToolCallRecord, float]] = field(default_factory=list)
    checks: tuple[CheckResult, ...] = ()
    ended: Attempt | None = None


@dataclass(slots=True)
class PartTrace:
    """One part. `usage` takes in its nested parts. A `superseded` one is of its parent's earlier attempt."""

    outcome: Outcome
    span: Span = field(default_factory=Span)
    attempts: dict[str, AttemptTrace] = field(default_factory=dict)
    usage: Usage = Usage()
    nested: list["PartTrace"] = field(default_factory=list)
    superseded: bool = False

    @property
    def id(self) -> str:
        return self.outcome.part.id


@dataclass(frozen=True, slots=True)
class Timeline:
    """Each of `tracks` is followed by those nested in it. `resumes` says when later sittings began."""

    seconds: float
    planning: Span
    tracks: Sequence[PartTrace]
    critical_path: Sequence[str]
    resumes: Sequence[float]
    models: Sequence[str]


def timeline_of(journal: Journal) -> Timeline:
    entries = sorted(journal, key=lambda entry: entry.at)
    clock, planning, top = _ActiveClock(entries), Span(), Step(journal)
    reported = {each.part.id: each for each in flatten(outcomes_in(top))}
    tracks = {part: PartTrace(outcome) for part, outcome in reported.items()}
    for entry in entries:
        if entry.key == "plan" or (entry.key.startswith("round-") and entry.kind != "answer"):
            planning.cover(*clock.span(entry))
        elif entry.key.startswith("part-"):
            _enter(entry, clock.span(entry), tracks)
    roots: list[PartTrace] = []
    for part, track in tracks.items():
        track.outcome = reported.get(part, track.outcome)
        parent = next((tracks[each] for each in _above(part) if each in tracks), None)
        (parent.nested if parent else roots).append(track)
        if parent and part not in reported:
            track.superseded = parent.superseded or not isinstance(parent.outcome, Waiting)
    # By the part that a call names, since a restart moves the calls that it forgets to other keys.
    for entry in top.below("model"):
        for part in (entry.value["part"], *_above(entry.value["part"])):
            if part in tracks:
                tracks[part].usage += Usage(**entry.value["reply"]["usage"])
    models = sorted({entry.value["model"] for entry in top.below("model")})
    path = [track.id for track in _critical_path(roots)]
    return Timeline(clock.offsets[-1], planning, list(_in_order(roots)), path, clock.offsets[1:-1], models)


class _ActiveClock:
    """Lays a run's sittings end to end."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._starts: list[float] = []
        lengths: list[float] = []
        for entry in entries:
            if entry.kind == "sitting" or not lengths:
                self._starts.append(entry.at)
                lengths.append(0.0)
            elif entry.kind != "answer":
                lengths[-1] = entry.at - self._starts[-1]
        self.offsets = [0.0, *itertools.accumulate(lengths)]

    def span(self, entry: Entry) -> tuple[float, float]:
        sitting = bisect.bisect_right(self._starts, entry.at) - 1
        offset, into = self.offsets[sitting], entry.at - self._starts[sitting]
        return offset + max(0.0, into - entry.seconds), offset + into


def _enter(entry: Entry, span: tuple[float, float], tracks: dict[str, PartTrace]) -> None:
    """Count a step toward every part and attempt that it lies in."""
    tried = None
    for part, key in _owners(entry.key).items():
        track = tracks.get(part) or tracks.setdefault(part, PartTrace(Waiting(Part(part, None, ""))))
        track.span.cover(*span)
        if key and key not in track.attempts:
            track.attempts[key] = AttemptTrace(fallback=key.endswith("/fallback"))
            track.outcome = Waiting(track.outcome.part)
        if tried := track.attempts.get(key):
            tried.span.cover(*span)
    if tried:
        _note(entry, tried)
    if entry.kind == "model" and track.outcome.part.agent is None and entry.value["payers"]:
        track.outcome = Waiting(Part(part, entry.value["payers"][-1], ""))
    for outcome in flatten(_outcomes(entry)):
        tracks.setdefault(outcome.part.id, PartTrace(outcome)).outcome = outcome


def _note(entry: Entry, tried: AttemptTrace) -> None:
    match entry.kind:
        case "tool" | "outside":
            tried.calls.append((load(ToolCallRecord, entry.value), entry.seconds))
        case "checks":
            tried.checks = load(tuple[CheckResult, ...], entry.value)
        case "attempt":
            tried.ended = load(Attempt, entry.value)


def _outcomes(entry: Entry) -> Sequence[Outcome]:
    if entry.kind == "part":
        return [load(PartRecord, entry.value).outcome]
    return load(tuple[Outcome, ...], entry.value["parts"]) if entry.kind in ("node", "item") else ()


def _owners(key: str) -> Mapping[str, str]:
    """The ids of the parts that a step lies in, outermost first, each with its attempt's key, if any."""
    owners: dict[str, str] = {}
    part: list[str] = []
    # A graph's visit, as in `scan-1.item-3`, is in a part's id only if it hands work down.
    visit: list[str] = []
    names = key.split("/")
    for depth, name in enumerate(names, 1):
        is_attempt = _ATTEMPT.fullmatch(name)
        if visit and (is_attempt or name.startswith(("part-", "node-"))):
            part, visit = [*part, ".".join(visit)], []
        if name.startswith("part-"):
            part.append(name.removeprefix("part-"))
            owners["/".join(part)] = ""
        elif is_attempt:
            owners["/".join(part)] = "/".join(names[:depth])
        elif visit or name.startswith("node-"):
            visit.append(name.removeprefix("node-"))
    return owners


def _above(part: str) -> Iterator[str]:
    while part := part.rpartition("/")[0]:
        yield part


def _in_order(tracks: Sequence[PartTrace]) -> Iterator[PartTrace]:
    for track in tracks:
        yield track
        yield from _in_order(track.nested)


def _critical_path(siblings: Sequence[PartTrace]) -> list[PartTrace]:
    """The part that ended last, the one of its needs that ended last, and so on; and likewise within each."""
    worked = {track.id: track for track in siblings if track.attempts and not track.superseded}
    chain: list[PartTrace] = []
    rivals = list(worked.values())
    while rivals:
        chain.append(max(rivals, key=lambda track: max(each.span.end for each in track.attempts.values())))
        rivals = [worked[need] for need in chain[-1].outcome.part.needs if need in worked]
    return [each for track in reversed(chain) for each in (track, *_critical_path(track.nested))]

"""When each part and attempt of a run happened and what it did, read from the journal."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fleet.runtime.report import ancestors, outcomes_in, usage_by_part
from fleet.store import keys, kinds
from fleet.store.journal import Entry, Journal
from fleet.store.records import Attempt, ToolCallRecord
from fleet.store.steps import Step
from fleet.types.checks import CheckResult
from fleet.types.messages import Usage
from fleet.types.outcomes import Outcome, Part, Waiting, flatten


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
        if keys.is_planning(entry.key) and not kinds.ANSWER.matches(entry):
            planning.cover(*clock.span(entry))
        elif keys.is_in_part(entry.key):
            _enter(entry, clock.span(entry), tracks)
    roots: list[PartTrace] = []
    for part, track in tracks.items():
        track.outcome = reported.get(part, track.outcome)
        parent = next((tracks[each] for each in ancestors(part) if each in tracks), None)
        (parent.nested if parent else roots).append(track)
        if parent and part not in reported:
            track.superseded = parent.superseded or not isinstance(parent.outcome, Waiting)
    calls = list(top.values(kinds.MODEL))
    for part, usage in usage_by_part(calls).items():
        if part in tracks:
            tracks[part].usage = usage
    models = sorted({call.model for call in calls})
    path = [track.id for track in _critical_path(roots)]
    return Timeline(clock.offsets[-1], planning, list(_in_order(roots)), path, clock.offsets[1:-1], models)


class _ActiveClock:
    """Lays a run's sittings end to end."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._starts: list[float] = []
        lengths: list[float] = []
        for entry in entries:
            if kinds.EXECUTION.matches(entry) or not lengths:
                self._starts.append(entry.at)
                lengths.append(0.0)
            elif not kinds.ANSWER.matches(entry):
                lengths[-1] = entry.at - self._starts[-1]
        self.offsets = [0.0, *itertools.accumulate(lengths)]

    def span(self, entry: Entry) -> tuple[float, float]:
        sitting = bisect.bisect_right(self._starts, entry.at) - 1
        offset, into = self.offsets[sitting], entry.at - self._starts[sitting]
        return offset + max(0.0, into - entry.seconds), offset + into


def _enter(entry: Entry, span: tuple[float, float], tracks: dict[str, PartTrace]) -> None:
    """Count a step toward every part and attempt that it lies in."""
    tried = None
    for part, key in keys.enclosing_parts(entry.key).items():
        track = tracks.get(part) or tracks.setdefault(part, PartTrace(Waiting(Part(part, None, ""))))
        track.span.cover(*span)
        if key and key not in track.attempts:
            track.attempts[key] = AttemptTrace(fallback=keys.last_segment(key) == keys.FALLBACK)
            track.outcome = Waiting(track.outcome.part)
        if tried := track.attempts.get(key):
            tried.span.cover(*span)
    if tried:
        _note(entry, tried)
    if (call := kinds.MODEL.read(entry)) and track.outcome.part.agent is None and call.payers:
        track.outcome = Waiting(Part(part, call.payers[-1], ""))
    for outcome in flatten(_outcomes(entry)):
        tracks.setdefault(outcome.part.id, PartTrace(outcome)).outcome = outcome


def _note(entry: Entry, tried: AttemptTrace) -> None:
    if call := kinds.TOOL.read(entry) or kinds.OUTSIDE.read(entry):
        tried.calls.append((call, entry.seconds))
    elif (checks := kinds.CHECKS.read(entry)) is not None:
        tried.checks = checks
    elif attempt := kinds.ATTEMPT.read(entry):
        tried.ended = attempt


def _outcomes(entry: Entry) -> Sequence[Outcome]:
    if part := kinds.PART.read(entry):
        return [part.outcome]
    visit = kinds.NODE.read(entry) or kinds.ITEM.read(entry)
    return visit.parts if visit else ()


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

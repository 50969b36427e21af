"""A run's timeline: when each part and attempt happened and what it did, read from the journal."""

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
from fleet.types.program import Claim


@dataclass(slots=True)
class Span:
    """A stretch of time, in seconds since the run began. Time while the run was stopped is left out."""

    start: float = math.inf
    end: float = 0.0

    @property
    def seconds(self) -> float:
        return max(0.0, self.end - self.start)

    def cover(self, start: float, end: float) -> None:
        """Widen the span to include this stretch."""
        self.start, self.end = min(self.start, start), max(self.end, end)


@dataclass(slots=True)
class AttemptTrace:
    """One attempt on the timeline, or a fallback agent's answer.

    `calls` pairs each tool call with its seconds. `ended` is None if a resume would take the attempt up
    again.
    """

    fallback: bool
    span: Span = field(default_factory=Span)
    calls: list[tuple[ToolCallRecord, float]] = field(default_factory=list)
    checks: tuple[CheckResult, ...] = ()
    ended: Attempt | None = None
    claims: tuple[Claim, ...] = ()


@dataclass(slots=True)
class PartTrace:
    """One part on the timeline.

    `usage` includes its nested parts. A part is `superseded` if it belongs to an earlier attempt of its
    parent.
    """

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
    """The timeline of a run.

    `tracks` has each part, followed by those nested in it. `resumes` has the time at which each execution
    after the first began.
    """

    seconds: float
    planning: Span
    tracks: Sequence[PartTrace]
    critical_path: Sequence[str]
    resumes: Sequence[float]
    models: Sequence[str]


def timeline_of(journal: Journal) -> Timeline:
    """Return the timeline of a run, which may still be going."""
    work = (entry for entry in journal if not keys.is_change_command(entry.key))
    entries = sorted(work, key=lambda entry: entry.at)
    clock, planning, top = _ActiveClock(entries), Span(), Step(journal)
    reported = {each.part.id: each for each in flatten(outcomes_in(top))}
    tracks = {part: PartTrace(outcome) for part, outcome in reported.items()}
    for entry in entries:
        if keys.is_planning(entry.key) and not kinds.ANSWER.matches(entry):
            planning.cover(*clock.span(entry))
        elif keys.is_in_part(entry.key):
            _add_to_parts(entry, clock.span(entry), tracks)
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
    """Converts clock times to a run's active time, by laying its executions end to end."""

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
        execution = bisect.bisect_right(self._starts, entry.at) - 1
        offset, into = self.offsets[execution], entry.at - self._starts[execution]
        return offset + max(0.0, into - entry.seconds), offset + into


def _add_to_parts(entry: Entry, span: tuple[float, float], tracks: dict[str, PartTrace]) -> None:
    """Add a step to every part and attempt that it lies in."""
    attempt_trace = None
    for part, key in keys.enclosing_parts(entry.key).items():
        track = tracks.get(part) or tracks.setdefault(part, PartTrace(Waiting(Part(part, None, ""))))
        track.span.cover(*span)
        if key and key not in track.attempts:
            track.attempts[key] = AttemptTrace(fallback=keys.last_segment(key) == keys.FALLBACK)
            track.outcome = Waiting(track.outcome.part)
        if attempt_trace := track.attempts.get(key):
            attempt_trace.span.cover(*span)
    if attempt_trace:
        _add_to_attempt(entry, attempt_trace)
    if (call := kinds.MODEL.read(entry)) and track.outcome.part.agent is None and call.payers:
        track.outcome = Waiting(Part(part, call.payers[-1], ""))
    for outcome in flatten(_outcomes(entry)):
        tracks.setdefault(outcome.part.id, PartTrace(outcome)).outcome = outcome


def _add_to_attempt(entry: Entry, attempt_trace: AttemptTrace) -> None:
    if call := kinds.TOOL.read(entry) or kinds.OUTSIDE.read(entry):
        attempt_trace.calls.append((call, entry.seconds))
    elif (checks := kinds.CHECKS.read(entry)) is not None:
        attempt_trace.checks = checks
    elif ran := kinds.PROGRAM.read(entry):
        attempt_trace.claims += ran.claims
    elif attempt := kinds.ATTEMPT.read(entry):
        attempt_trace.ended = attempt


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
    """Return the chain of parts that set the length of the run.

    That is the part that ended last, then whichever of its needs ended last, and so on. Each is followed by
    the critical path of its nested parts.
    """
    worked = {track.id: track for track in siblings if track.attempts and not track.superseded}
    chain: list[PartTrace] = []
    candidates = list(worked.values())
    while candidates:
        chain.append(
            max(candidates, key=lambda track: max(each.span.end for each in track.attempts.values()))
        )
        candidates = [worked[need] for need in chain[-1].outcome.part.needs if need in worked]
    return [each for track in reversed(chain) for each in (track, *_critical_path(track.nested))]

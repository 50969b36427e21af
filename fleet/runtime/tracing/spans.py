"""Deriving the spans of a run from its journal.

A span cannot be changed once it is exported, so each execution has spans of its own, and a part that a resume
takes up again appears in both. The first execution is the trace's root, and each later one is its child. Ids
follow from the run's id and the steps' keys, so the same journal always gives the same spans.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from fleet.runtime.report import status_in
from fleet.runtime.tracing import attributes
from fleet.runtime.tracing.attributes import Description
from fleet.store import keys, kinds
from fleet.store.journal import Entry, Journal
from fleet.store.kinds import Kind
from fleet.store.steps import Step
from fleet.types.home import HomeConfig
from fleet.types.outcomes import Part
from fleet.types.run_request import RunRequest

T = TypeVar("T")

_CALLS = (kinds.MODEL, *kinds.TOOL_CALLS, kinds.CHECKS)
_ENDS = (kinds.PART, kinds.ATTEMPT, kinds.NODE, kinds.ITEM)


@dataclass(slots=True)
class Span:
    """One span. The ids are hexadecimal, and the times are in Unix seconds."""

    id: str
    parent: str | None
    key: str
    description: Description
    start: float
    end: float


def trace_id(run_id: str) -> str:
    return hashlib.sha256(run_id.encode()).hexdigest()[:32]


def execution_starts(history: Sequence[Entry]) -> list[int]:
    """Return the position at which each execution begins, among all the lines of a journal."""
    return [at for at, entry in enumerate(history) if kinds.EXECUTION.matches(entry)]


class ExecutionSpans:
    """The builder of one execution's spans. `history` has the journal's lines up to that execution's end."""

    def __init__(self, run_id: str, request: RunRequest, home: HomeConfig, history: Sequence[Entry]) -> None:
        starts = execution_starts(history)
        self._run_id, self._request, self._home, self._number = run_id, request, home, len(starts)
        self._began, *self._entries = history[starts[-1] :]
        # The entries of this execution alone, and of all executions up to it.
        self._own, self._all = Step(Journal(None, self._entries)), Step(Journal(None, history))
        self._spans: dict[str, Span] = {}

    def build(self) -> list[Span]:
        """Return the spans, each after its parent."""
        self._spans = {"": self._top()}
        for place, entry in enumerate(self._entries):
            if keys.is_change_command(entry.key) or keys.is_under(entry.key, keys.RESTARTED):
                continue
            start = min(entry.at, max(self._began.at, entry.at - entry.seconds))
            around = [self._spans[""], *(self._group(key, start) for key in self._groups_around(entry))]
            if any(kind.matches(entry) for kind in _CALLS):
                # A key can be journaled twice, as when a worker is lost, so the line's place is in the id.
                name = f"{entry.key}#{place}"
                call = Span(self._id(name), around[-1].id, entry.key, _describe_call(entry), start, entry.at)
                self._spans[name] = call
            if around[1:] or any(kind.matches(entry) for kind in (*_CALLS, kinds.ENDING)):
                for span in around:
                    span.start, span.end = min(span.start, start), max(span.end, entry.at)
            self._add_missing_verdict(entry)
        return list(self._spans.values())

    def _top(self) -> Span:
        ending = (self._own / keys.ENDING).read(kinds.ENDING)
        given = {part.agent for part in self._request.parts}
        agent = (given.pop() if len(given) == 1 else None) or self._home.root
        status = status_in(self._all) if ending else "interrupted"
        summary = ending.summary if ending else None
        description = attributes.of_run(agent, self._request.goal, status, summary, self._number)
        parent = self._id("", 1) if self._number > 1 else None
        return Span(self._id(""), parent, "", description, self._began.at, self._began.at)

    def _groups_around(self, entry: Entry) -> Iterator[str]:
        """Yield the keys of the spans that an entry lies in or ends, outermost first."""
        if not any(kind.matches(entry) for kind in (*_CALLS, *_ENDS, kinds.PASSED, kinds.ASKED)):
            return
        key = ""
        for segment in entry.key.split("/"):
            key = keys.join(key, segment)
            if self._is_group(key):
                yield key
        if kinds.CHECKS.matches(entry):
            yield keys.join(keys.parent(entry.key), keys.GRADING)

    def _is_group(self, key: str) -> bool:
        segment, entry = keys.last_segment(key), self._own.journal.get(key)
        series = (keys.part, keys.attempt, keys.round_, keys.lead, keys.node)
        named = segment in (keys.FALLBACK, keys.GRADING) or any(each.matches(segment) for each in series)
        return named or (entry is not None and kinds.ITEM.matches(entry))

    def _group(self, key: str, start: float) -> Span:
        """Return the span for a step that holds others, which is made when it is first needed."""
        if key not in self._spans:
            parent = keys.parent(key)
            while parent not in self._spans:
                parent = keys.parent(parent)
            description = self._describe_group(self._own.at(key))
            self._spans[key] = Span(self._id(key), self._spans[parent].id, key, description, start, start)
        return self._spans[key]

    def _add_missing_verdict(self, entry: Entry) -> None:
        """Add the span of a verdict that took no step of its own, as when a write path was broken."""
        attempt = kinds.ATTEMPT.read(entry)
        if attempt and attempt.verdict:
            # Work that passed in an earlier execution, and then waited for a person, has its verdict there.
            passed = self._all.at(entry.key) / keys.PASSED
            earlier = None if self._own.at(passed.key).done else passed.read(kinds.PASSED)
            if not (earlier and earlier.verdict == attempt.verdict):
                self._group(keys.join(entry.key, keys.GRADING), entry.at)

    def _describe_group(self, step: Step) -> Description:
        segment = keys.last_segment(step.key)
        if segment == keys.GRADING:
            judged = _value(step.parent, kinds.ATTEMPT) or _value(step.parent / keys.PASSED, kinds.PASSED)
            of_plan = _value(self._all.at(step.parent.key) / keys.VERDICT, kinds.VERDICT)
            return attributes.of_verdict(judged.verdict if judged else of_plan)
        if keys.part.matches(segment):
            record = _value(step, kinds.PART)
            return attributes.of_part(keys.part.label(segment), record.outcome if record else None)
        node = _value(step, kinds.NODE) or _value(step, kinds.ITEM)
        if node or keys.node.matches(segment):
            error = node.halt.reason.value if node and node.halt else None
            return Description(
                segment.replace("-", " ", 1), {"fleet.graph": node and node.graph}, error=error
            )
        part = self._part_at(step.parent)
        name = (part.agent if part else None) or self._first_speaker(step)
        agent = self._home.agents.get(name or "")
        instructions, task = agent.system_prompt if agent else None, part.task if part else None
        stage = "summary" if keys.lead.matches(segment) else segment.replace("round-", "planning-")
        return attributes.of_agent(name, stage, instructions, task, _value(step, kinds.ATTEMPT))

    def _part_at(self, step: Step) -> Part | None:
        if record := _value(self._all.at(step.key), kinds.PART):
            return record.outcome.part
        if node := _value(step, kinds.NODE) or _value(step, kinds.ITEM):
            return node.parts[0].part if len(node.parts) == 1 else None
        plan = _value(self._all / keys.PLAN, kinds.PLAN) if keys.is_in_part(step.key) else None
        return next((each for each in plan.parts if keys.part(each.id) == step.key), None) if plan else None

    def _first_speaker(self, step: Step) -> str | None:
        return next((call.agent for call in self._all.at(step.key).values(kinds.MODEL)), None)

    def _id(self, name: str, execution: int | None = None) -> str:
        return hashlib.sha256(ascii((self._run_id, execution or self._number, name)).encode()).hexdigest()[
            :16
        ]


def _value(step: Step, kind: Kind[T]) -> T | None:
    """Return a step's result if it is of exactly this kind."""
    entry = step.journal.get(step.key)
    return kind.read(entry) if entry else None


def _describe_call(entry: Entry) -> Description:
    if model_call := kinds.MODEL.read(entry):
        return attributes.of_model_call(model_call, lost=keys.lost_try.matches(keys.last_segment(entry.key)))
    if tool_call := kinds.TOOL.read(entry) or kinds.OUTSIDE.read(entry):
        return attributes.of_tool_call(tool_call)
    return attributes.of_checks(kinds.CHECKS.read(entry) or ())

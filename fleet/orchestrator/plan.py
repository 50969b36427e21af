"""The schema of a plan, and reading a plan from a model's reply."""

import graphlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fleet.models import find_json
from fleet.store.records import Plan
from fleet.types.errors import InvalidReply
from fleet.types.messages import Json
from fleet.types.outcomes import Part
from fleet.types.schemas import strict_object

PART_ID = re.compile(r"\w[\w .:-]{0,39}")
# Models that are not held to the schema write null as a word.
NO_QUESTION = frozenset({"", "null", "none", "n/a"})

# Returns further reasons to refuse a plan's parts.
Refusals = Callable[[Sequence[Part]], list[str]]


class UndeclaredAgents(InvalidReply):
    """A plan's only fault is that it names undeclared agents. In `plan`, those parts have no agent."""

    def __init__(self, message: str, plan: Plan) -> None:
        super().__init__(message)
        self.plan = plan


def plan_schema(subagents: Sequence[str]) -> Json:
    """Return the JSON Schema of a planner's reply."""
    text, nothing = {"type": "string"}, {"type": "null"}
    part = strict_object(
        id=text,
        agent={"anyOf": [{"type": "string", "enum": list(subagents)}, nothing]},
        task=text,
        needs={"type": "array", "items": text},
    )
    return strict_object(question={"anyOf": [text, nothing]}, parts={"type": "array", "items": part})


def read_plan(text: str, subagents: Sequence[str], limit: int, refusals: Refusals = lambda parts: []) -> Plan:
    """Parse and validate a reply. `InvalidReply` says what is wrong, in words meant for the model."""
    reply = find_json(text)
    question, rows = reply.get("question"), reply.get("parts")
    if isinstance(question, str) and question.strip().casefold() not in NO_QUESTION:
        return Plan(question=question.strip())
    if not isinstance(rows, list) or not rows:
        raise InvalidReply('The plan is empty. Give a list of "parts", or a "question".')
    if len(rows) > limit:
        raise InvalidReply(f"The plan has {len(rows)} parts, and the limit is {limit}.")
    names = {name.casefold(): name for name in subagents}
    parts = [_read_part(row, number, names) for number, row in enumerate(rows, 1)]
    undeclared = sorted({part.agent for part in parts if part.agent and part.agent not in subagents})
    unknown = [f'"{name}" is not one of your subagents: {", ".join(subagents)}.' for name in undeclared]
    if problems := _dependency_problems(parts) + refusals(parts):
        raise InvalidReply("\n".join(problems + unknown))
    if unknown:
        parts = [part if part.agent in subagents else replace(part, agent=None) for part in parts]
        raise UndeclaredAgents("\n".join(unknown), Plan(tuple(parts)))
    return Plan(tuple(parts))


def _read_part(row: Any, number: int, names: dict[str, str]) -> Part:
    if not isinstance(row, dict):
        raise InvalidReply(f'Part {number} must be an object with "id", "agent", "task" and "needs".')
    name, agent, task, needs = row.get("id"), row.get("agent"), row.get("task"), row.get("needs") or []
    if not isinstance(name, str | int) or not PART_ID.fullmatch(str(name).strip()):
        raise InvalidReply(f'Part {number} needs an "id" of up to 40 letters, digits or dashes.')
    if not isinstance(task, str) or not task.strip():
        raise InvalidReply(f'Part {number} needs a "task" in words.')
    if not isinstance(needs, list):
        raise InvalidReply(f'The "needs" of part {number} must be a list of ids.')
    agent = names.get(str(agent).strip().casefold(), str(agent)) if agent else None
    return Part(str(name).strip(), agent, task, tuple(dict.fromkeys(str(need).strip() for need in needs)))


def _dependency_problems(parts: Sequence[Part]) -> list[str]:
    """Find repeated ids, needs that are not in the plan, and cycles."""
    ids = Counter(part.id for part in parts)
    problems = [f'The id "{name}" is used {times} times.' for name, times in ids.items() if times > 1]
    problems += [
        f'Part "{part.id}" needs "{need}", which is not in the plan.'
        for part in parts
        for need in part.needs
        if need not in ids
    ]
    try:
        graphlib.TopologicalSorter({part.id: part.needs for part in parts}).prepare()
    except graphlib.CycleError as error:
        problems.append(f"These parts need each other in a cycle: {' -> '.join(error.args[1])}.")
    return problems

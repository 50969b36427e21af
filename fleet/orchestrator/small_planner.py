"""Asking a small model for a plan: few specialists, worked examples, a narrow schema and no tools."""

import json
from collections.abc import Callable, Sequence

from fleet.loop.converse import Query
from fleet.models import find_json
from fleet.prompts import render
from fleet.prompts.ranking import matching
from fleet.store.records import Plan
from fleet.types.agent import Agent
from fleet.types.messages import Json, Message, Prompt, Reply
from fleet.types.schemas import strict_object
from fleet.types.work import Task

ALWAYS_SHOWN = 3
BEST_MATCHES = 3
# What the model writes for work that no specialist can do. No agent's name has brackets.
NOBODY = "(nobody)"


def shortlist(team: Sequence[Agent], goal: str) -> list[Agent]:
    """Return the first specialists listed, and those whose descriptions and examples best match the goal."""
    if len(team) <= ALWAYS_SHOWN + BEST_MATCHES:
        return list(team)
    cards = [" ".join((each.name, each.description, *each.examples)) for each in team]
    best = matching(cards, goal)[:BEST_MATCHES]
    return [each for at, each in enumerate(team) if at < ALWAYS_SHOWN or at in best]


def small_plan_request(
    team: Sequence[Agent], task: Task, limit: int, read: Callable[[str], Plan]
) -> Query[Plan]:
    """Return the query for a plan. Its reply is converted to the usual format, and then given to `read`."""
    shown = shortlist(team, task.text)
    return Query(
        render("small/plan", goal=task.text, task=task),
        lambda text: read(_to_full_plan(text)),
        _schema([each.name for each in shown], limit),
        examples=_examples(shown[:ALWAYS_SHOWN], shown[ALWAYS_SHOWN:]),
    )


def _examples(fixed: Sequence[Agent], matched: Sequence[Agent]) -> tuple[Message, ...]:
    """Return example exchanges built from the agents' sample tasks.

    Those that every goal gets come first, so that the model can cache them.
    """
    worked = [_example(_sample_part(each, 0)) for each in fixed]
    if len(fixed) > 1:
        earlier, later = _sample_part(fixed[-2], 2), _sample_part(fixed[-1], 2)
        goal = f"{earlier['task']} Then, with that result: {later['task']}"
        worked.append((goal, {"one_after_another": [earlier, later]}))
    # A model leans towards the last plan that it saw, and most goals' parts are independent.
    worked.append(_example(*(_sample_part(each, 1) for each in fixed)))
    # These need no agent, so they are the same for every team.
    general = json.loads(render("small/plan_examples", nobody=NOBODY))
    for at, example in enumerate(general):
        worked.insert(2 * at + 1, (example["goal"], example["reply"]))
    more = [_example(_sample_part(each, 0)) for each in matched]
    return *_as_messages(worked, fixed, nobody=NOBODY), *_as_messages(more, matched)


def _example(*parts: Json) -> tuple[str, Json]:
    """Return a goal that asks for these parts, and its plan."""
    return " ".join(part["task"] for part in parts), {"parts": parts}


def _sample_part(agent: Agent, number: int) -> Json:
    tasks = agent.examples or (agent.description,)
    return {"task": tasks[number % len(tasks)], "agent": agent.name}


def _as_messages(
    worked: Sequence[tuple[str, Json]], introduced: Sequence[Agent], nobody: str = ""
) -> list[Message]:
    """Return examples as prompts and replies. The first prompt introduces the agents."""
    turns: list[Message] = []
    for goal, reply in worked:
        prompt = render("small/plan", goal=goal, team=() if turns else introduced, nobody=nobody)
        turns += Prompt(prompt), Reply(json.dumps(reply, ensure_ascii=False))
    return turns


def _schema(names: Sequence[str], limit: int) -> Json:
    part = strict_object(task={"type": "string"}, agent={"enum": [*names, NOBODY]})
    parts = {"type": "array", "items": part, "minItems": 1, "maxItems": limit}
    # Under the key "question", the model would hand back any goal that is itself a question.
    vague = strict_object(too_vague={"type": "string"})
    # Asked for each part's needs, it invents some. So the parts are either one chain or all independent.
    return {"anyOf": [strict_object(parts=parts), strict_object(one_after_another=parts), vague]}


def _to_full_plan(text: str) -> str:
    """Convert a reply to the usual format, with ids and needs. Errors are left for `read_plan` to report."""
    reply = find_json(text)
    reply.setdefault("question", reply.get("too_vague"))
    is_chain = "one_after_another" in reply
    rows = reply.setdefault("parts", reply.get("one_after_another"))
    for number, row in enumerate(rows if isinstance(rows, list) else (), 1):
        if isinstance(row, dict):
            row.setdefault("id", number)
            row.setdefault("needs", [number - 1] if is_chain and number > 1 else [])
            if row.get("agent") == NOBODY:
                row["agent"] = None
    return json.dumps(reply)

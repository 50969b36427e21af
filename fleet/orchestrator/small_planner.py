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
    """The first specialists listed, and those whose descriptions and examples best match the goal."""
    if len(team) <= ALWAYS_SHOWN + BEST_MATCHES:
        return list(team)
    cards = [" ".join((each.name, each.description, *each.examples)) for each in team]
    best = matching(cards, goal)[:BEST_MATCHES]
    return [each for at, each in enumerate(team) if at < ALWAYS_SHOWN or at in best]


def small_plan_request(
    team: Sequence[Agent], task: Task, limit: int, read: Callable[[str], Plan]
) -> Query[Plan]:
    """`read` takes a plan in its full form."""
    shown = shortlist(team, task.text)
    return Query(
        render("small/plan", goal=task.text, task=task),
        lambda text: read(_in_full(text)),
        _schema([each.name for each in shown], limit),
        examples=_examples(shown[:ALWAYS_SHOWN], shown[ALWAYS_SHOWN:]),
    )


def _examples(fixed: Sequence[Agent], matched: Sequence[Agent]) -> tuple[Message, ...]:
    """Worked turns, made of the agents' sample tasks. Those that all goals get come first, to be cached."""
    worked = [_worked(_sample(each, 0)) for each in fixed]
    if len(fixed) > 1:
        earlier, later = _sample(fixed[-2], 2), _sample(fixed[-1], 2)
        goal = f"{earlier['task']} Then, with that result: {later['task']}"
        worked.append((goal, {"one_after_another": [earlier, later]}))
    # A model leans towards the last plan that it saw, and most goals' parts are independent.
    worked.append(_worked(*(_sample(each, 1) for each in fixed)))
    # These need no agent, so they are the same for every team.
    general = json.loads(render("small/plan_examples", nobody=NOBODY))
    for at, example in enumerate(general):
        worked.insert(2 * at + 1, (example["goal"], example["reply"]))
    more = [_worked(_sample(each, 0)) for each in matched]
    return *_turns(worked, fixed, nobody=NOBODY), *_turns(more, matched)


def _worked(*parts: Json) -> tuple[str, Json]:
    """A goal that asks for these parts, and its plan."""
    return " ".join(part["task"] for part in parts), {"parts": parts}


def _sample(agent: Agent, number: int) -> Json:
    tasks = agent.examples or (agent.description,)
    return {"task": tasks[number % len(tasks)], "agent": agent.name}


def _turns(
    worked: Sequence[tuple[str, Json]], introduced: Sequence[Agent], nobody: str = ""
) -> list[Message]:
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
    # Asked part by part, it sees dependencies that are not there. So a plan is all a chain, or not at all.
    return {"anyOf": [strict_object(parts=parts), strict_object(one_after_another=parts), vague]}


def _in_full(text: str) -> str:
    """The model's plan with its parts numbered. What is wrong with it is left for `read_plan` to say."""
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

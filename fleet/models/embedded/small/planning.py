"""Planning: code splits the goal, and the model says whether it is clear and who takes each task."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from fleet.contracts.messages import Planning, Reply
from fleet.models.embedded.client import Client, one_of
from fleet.models.embedded.small.splitting import refers_to, split
from fleet.models.embedded.small.words import files_in, turns

NOBODY = "nobody"
QUESTION = "What would you like to have done? Name the work, and the files or facts that it needs."
CLEAR_FROM = 0.5


@dataclass(slots=True)
class _Part:
    id: str
    agent: str | None
    task: str
    needs: list[str]


async def plan(client: Client, job: Planning) -> Reply:
    tasks = split(job.goal)
    if len(tasks) == 1 and not await _is_clear(client, job.goal):
        return Reply(json.dumps({"question": QUESTION, "parts": []}))
    parts: list[_Part] = []
    for task in tasks:
        agent = await _route(client, task, job.agents)
        needs = [parts[index].id for index in refers_to(task, [part.task for part in parts])]
        if parts and parts[-1].agent == agent and needs == [parts[-1].id]:
            # "Find the bug" and "fix it" are one piece of work.
            parts[-1].task += f"\n{task}"
        else:
            parts.append(_Part(str(len(parts) + 1), agent, task, needs))
    return Reply(json.dumps({"question": None, "parts": [asdict(part) for part in parts]}))


async def _is_clear(client: Client, goal: str) -> bool:
    return bool(files_in(goal)) or await client.odds(turns("clear", goal=goal)) >= CLEAR_FROM


async def _route(client: Client, task: str, agents: Mapping[str, str]) -> str | None:
    # Asked for a name alone, the model gives the first on the list. It must first say what the task needs.
    grammar = rf'root ::= "It needs someone who " [^:\n]{{3,60}} ": " {one_of([*agents, NOBODY])}'
    reply = await client.write(turns("route", task=task, agents=agents, nobody=NOBODY), 150, grammar=grammar)
    name = reply.text.partition(": ")[2]
    return name if name in agents else None

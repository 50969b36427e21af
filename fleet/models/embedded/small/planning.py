"""Planning: code splits the goal, and the model says who takes each task."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from fleet.contracts.messages import Planning, Reply
from fleet.models.embedded.client import Client, one_of
from fleet.models.embedded.small.splitting import is_vague, refers_to, split
from fleet.models.embedded.small.words import turns

NOBODY = "nobody"


@dataclass(slots=True)
class _Part:
    id: str
    agent: str | None
    task: str
    needs: list[str]


async def plan(client: Client, job: Planning) -> Reply:
    if is_vague(job.goal):
        asked = await client.write(
            turns("question", goal=job.goal), 220, grammar=r'root ::= [^\n?]{5,200} "?"'
        )
        return Reply(json.dumps({"question": asked.text, "parts": []}))
    parts: list[_Part] = []
    for task in split(job.goal):
        agent = await _route(client, task, job.agents)
        needs = [parts[index].id for index in refers_to(task, [part.task for part in parts])]
        if parts and parts[-1].agent == agent and needs == [parts[-1].id]:
            # "Find the bug" and "fix it" are one piece of work.
            parts[-1].task += f"\n{task}"
        else:
            parts.append(_Part(str(len(parts) + 1), agent, task, needs))
    return Reply(json.dumps({"question": None, "parts": [asdict(part) for part in parts]}))


async def _route(client: Client, task: str, agents: Mapping[str, str]) -> str | None:
    # Asked for a name alone, the model gives the first on the list. It must first say what the task needs.
    grammar = rf'root ::= "It needs someone who " [^:\n]{{3,60}} ": " {one_of([*agents, NOBODY])}'
    reply = await client.write(turns("route", task=task, agents=agents, nobody=NOBODY), 150, grammar=grammar)
    name = reply.text.partition(": ")[2]
    return name if name in agents else None

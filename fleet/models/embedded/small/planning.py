"""Planning: code splits the goal into tasks, and each is routed alone."""

import json
from dataclasses import asdict, dataclass

from fleet.contracts.messages import Planning, Reply
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.routing import route
from fleet.models.embedded.small.splitting import is_vague, refers_to, split
from fleet.models.embedded.small.words import turns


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
        agent = await route(client, task, job.agents)
        needs = [parts[index].id for index in refers_to(task, [part.task for part in parts])]
        if parts and parts[-1].agent == agent and needs == [parts[-1].id]:
            # "Find the bug" and "fix it" are one piece of work.
            parts[-1].task += f"\n{task}"
        else:
            parts.append(_Part(str(len(parts) + 1), agent, task, needs))
    return Reply(json.dumps({"question": None, "parts": [asdict(part) for part in parts]}))

"""The accommodations for a small model: each job is cut into questions that such a model can answer.

What comes back is an ordinary reply, so the gate, the policy and the agent folders treat it as any other.
"""

from fleet.contracts.messages import Planning, Reply, Request, Working
from fleet.models.embedded import plain
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.planning import plan
from fleet.models.embedded.small.working import work


async def answer(client: Client, request: Request) -> Reply:
    match request.job:
        case Planning() as job:
            return await plan(client, job)
        case Working() as job:
            return await work(client, job, request)
        case _:
            return await plain.answer(client, request)

"""The job in Pydantic AI: programmatic hand-off between agents, with native output and nothing stored."""

import asyncio

import job
from pydantic_ai import Agent, NativeOutput, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from replies import Plan, Verdict

model = OpenAIChatModel(job.MODEL, provider=OpenAIProvider(base_url=job.URL, api_key=job.KEY))
planner = Agent(model, instructions=job.ROOT, output_type=NativeOutput(Plan))
writer = Agent(model, instructions=job.ROOT)
grader = Agent(model, instructions=job.GRADER, output_type=NativeOutput(Verdict))
clerk = Agent(model, instructions=job.CLERK, tools=[job.look_up])


async def drain(_, events):
    async for _ in events:
        pass


async def ask(agent, prompt):
    limits, handler = UsageLimits(request_limit=job.TURNS), drain if job.STREAM else None
    return (await agent.run(prompt, usage_limits=limits, event_stream_handler=handler)).output


async def work_on(task):
    prompt = task
    for _ in range(job.ATTEMPTS):
        output = await ask(clerk, prompt)
        verdict = await ask(grader, job.to_grade(task, output))
        if verdict.passed:
            return output
        prompt = job.to_retry(task, output, verdict.summary)
    raise RuntimeError(f"Not accepted: {task}")


async def main():
    plan = await ask(planner, job.GOAL)
    assert (await ask(grader, job.to_grade_plan(plan.model_dump_json()))).passed
    outputs = await asyncio.gather(*(work_on(part.task) for part in plan.parts))
    print(await ask(writer, job.to_sum_up(outputs)))


asyncio.run(main())

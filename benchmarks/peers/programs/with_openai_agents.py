"""The job in the OpenAI Agents SDK: its LLM-as-a-judge and parallelization patterns, with no session."""

import asyncio

import job
from openai import AsyncOpenAI
from replies import Plan, Verdict

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel(job.MODEL, AsyncOpenAI(base_url=job.URL, api_key=job.KEY))
planner = Agent(name="planner", instructions=job.ROOT, model=model, output_type=Plan)
writer = Agent(name="writer", instructions=job.ROOT, model=model)
grader = Agent(name="grader", instructions=job.GRADER, model=model, output_type=Verdict)
clerk = Agent(name="clerk", instructions=job.CLERK, model=model, tools=[function_tool(job.look_up)])


async def ask(agent, prompt):
    if not job.STREAM:
        return (await Runner.run(agent, prompt, max_turns=job.TURNS)).final_output
    result = Runner.run_streamed(agent, prompt, max_turns=job.TURNS)
    async for _ in result.stream_events():
        pass
    return result.final_output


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

"""The job with no framework, as a floor: nothing is validated, limited, retried on error or stored."""

import asyncio
import json

import aiohttp
import job

ARGUMENTS = {"type": "object", "properties": {"entry": {"type": "string"}}, "required": ["entry"]}
TOOL = {"name": "look_up", "description": job.look_up.__doc__, "parameters": ARGUMENTS}
AS_JSON = {"response_format": {"type": "json_object"}}


async def streamed(response):
    reply = {"role": "assistant", "content": "", "tool_calls": []}
    async for line in response.content:
        for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
            reply["content"] += choice["delta"].get("content", "")
            for call in choice["delta"].get("tool_calls", ()):
                if "id" in call:
                    reply["tool_calls"].append(call)
                else:
                    reply["tool_calls"][-1]["function"]["arguments"] += call["function"]["arguments"]
    return reply


async def ask(session, system, prompt, **options):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    while True:
        body = {"model": job.MODEL, "messages": messages, "stream": job.STREAM, **options}
        async with session.post(f"{job.URL}/chat/completions", json=body) as response:
            reply = (
                await streamed(response) if job.STREAM else (await response.json())["choices"][0]["message"]
            )
        if not reply.get("tool_calls"):
            return reply["content"]
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = job.look_up(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def objection(session, prompt):
    verdict = json.loads(await ask(session, job.GRADER, prompt, **AS_JSON))
    return verdict["summary"] if any(each["score"] < 4 for each in verdict["criteria"]) else None


async def work_on(session, task):
    prompt = task
    for _ in range(job.ATTEMPTS):
        output = await ask(session, job.CLERK, prompt, tools=[{"type": "function", "function": TOOL}])
        if not (said := await objection(session, job.to_grade(task, output))):
            return output
        prompt = job.to_retry(task, output, said)
    raise RuntimeError(f"Not accepted: {task}")


async def main():
    headers = {"authorization": f"Bearer {job.KEY}"}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:
        plan = await ask(session, job.ROOT, job.GOAL, **AS_JSON)
        assert not await objection(session, job.to_grade_plan(plan))
        outputs = await asyncio.gather(*(work_on(session, p["task"]) for p in json.loads(plan)["parts"]))
        print(await ask(session, job.ROOT, job.to_sum_up(outputs)))


asyncio.run(main())

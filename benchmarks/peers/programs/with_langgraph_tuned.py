"""The job in LangGraph, tuned: no checkpoints, aiohttp as transport, and a plain loop that calls the tool."""

import asyncio

import job
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph_team import team
from openai import DefaultAioHttpClient


async def main():
    async with DefaultAioHttpClient() as client:
        model = ChatOpenAI(
            model=job.MODEL,
            base_url=job.URL,
            api_key=job.KEY,
            http_async_client=client,
            streaming=job.STREAM,
            stream_usage=job.STREAM,
        )
        with_tool = model.bind_tools([job.look_up])

        async def clerk(prompt):
            messages = [SystemMessage(job.CLERK), HumanMessage(prompt)]
            while (reply := await with_tool.ainvoke(messages)).tool_calls:
                results = [
                    ToolMessage(job.look_up(**c["args"]), tool_call_id=c["id"]) for c in reply.tool_calls
                ]
                messages += [reply, *results]
            return reply.text

        print((await team(model, clerk).compile().ainvoke({"outputs": []}))["summary"])


asyncio.run(main())

"""The job in LangGraph as its docs set it up: `create_agent` workers, and the SQLite checkpointer."""

import asyncio

import job
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph_team import team

model = ChatOpenAI(
    model=job.MODEL, base_url=job.URL, api_key=job.KEY, streaming=job.STREAM, stream_usage=job.STREAM
)
agent = create_agent(model, tools=[job.look_up], system_prompt=job.CLERK)


async def clerk(prompt):
    return (await agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text


async def main():
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as checkpointer:
        graph = team(model, clerk).compile(checkpointer=checkpointer)
        config = {"configurable": {"thread_id": "1"}, "recursion_limit": 2 * job.TURNS}
        print((await graph.ainvoke({"outputs": []}, config))["summary"])


asyncio.run(main())

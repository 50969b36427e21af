"""LangGraph's orchestrator-worker pattern, with an evaluator-optimizer loop in each worker."""

import operator
from typing import Annotated, TypedDict

import job
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from replies import Plan, Verdict


class State(TypedDict):
    tasks: list[str]
    outputs: Annotated[list[str], operator.add]
    summary: str


def team(model, clerk):
    """The graph, not yet compiled. `clerk` takes a prompt and gives the worker's answer."""
    planner, grader = model.with_structured_output(Plan), model.with_structured_output(Verdict)

    async def plan(state):
        made = await planner.ainvoke([("system", job.ROOT), ("user", job.GOAL)])
        prompt = job.to_grade_plan(made.model_dump_json())
        assert (await grader.ainvoke([("system", job.GRADER), ("user", prompt)])).passed
        return {"tasks": [part.task for part in made.parts]}

    async def work_on(task):
        prompt = task
        for _ in range(job.ATTEMPTS):
            output = await clerk(prompt)
            verdict = await grader.ainvoke([("system", job.GRADER), ("user", job.to_grade(task, output))])
            if verdict.passed:
                return {"outputs": [output]}
            prompt = job.to_retry(task, output, verdict.summary)
        raise RuntimeError(f"Not accepted: {task}")

    async def sum_up(state):
        reply = await model.ainvoke([("system", job.ROOT), ("user", job.to_sum_up(state["outputs"]))])
        return {"summary": reply.text}

    graph = StateGraph(State).add_node(plan).add_node(work_on).add_node(sum_up)
    graph.add_edge(START, "plan").add_edge("work_on", "sum_up")
    return graph.add_conditional_edges("plan", lambda state: [Send("work_on", t) for t in state["tasks"]])

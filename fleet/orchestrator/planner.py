"""Getting a plan from an orchestrator's model, and grading the root's plan against the goal."""

from collections.abc import Sequence
from dataclasses import replace

from fleet.gate.briefing import planner_briefing
from fleet.gate.judge import judge
from fleet.loop.converse import Query, converse, prompt_capacity
from fleet.loop.history import SHORTEST_RESULT, window_capacity
from fleet.loop.scope import Run, Scope
from fleet.loop.tool_runner import ToolRunner
from fleet.orchestrator.plan import UndeclaredAgents, plan_schema, read_plan
from fleet.orchestrator.small_planner import small_plan_request
from fleet.prompts import render
from fleet.store import keys, kinds
from fleet.store.records import Plan
from fleet.tools.built_in import ORCHESTRATOR_TOOLS
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.outcomes import RESUMABLE_REASONS, Halt, Part
from fleet.types.rule_table import Fact
from fleet.types.verdict import Verdict
from fleet.types.work import Evidence, Feedback, Task

# A task's prompt gives one third of its capacity to the outputs that it builds on.
INPUTS_SHARE = 3


async def make_plan(agent: Agent, task: Task, scope: Scope) -> Plan:
    """Ask an orchestrator's model for a plan. Raise `Stop` if it gives no usable one."""
    home, limit = scope.run.home, agent.limits.parts

    def read(text: str) -> Plan:
        return read_plan(text, agent.subagents, limit, lambda parts: _rule_table_refusals(parts, scope.run))

    scope.emit("planning", agent=agent.name)
    try:
        if agent.model.small:
            team = [home.agents[name] for name in agent.subagents]
            return await converse(agent, small_plan_request(team, task, limit, read), scope)
        subagents = [_describe_subagent(home, name) for name in agent.subagents]
        briefing, room = await planner_briefing(agent, task, scope), prompt_capacity(agent, scope)
        prompt = render("plan", task=task, subagents=subagents, limit=limit, briefing=briefing, room=room)
        return await converse(
            agent, Query(prompt, read, plan_schema(agent.subagents)), scope, ToolRunner(agent, scope)
        )
    except UndeclaredAgents as error:
        return error.plan
    except InvalidReply as error:
        raise Stop(Reason.AGENT_ERROR, f"{agent.name} gave no usable plan. {error}") from None


async def graded_plan(root: Agent, goal: Task, scope: Scope) -> tuple[Plan, Halt | None]:
    """Make the root's plan, and make it once more if it fails the root's rubric.

    The `Halt`, if any, says why the plan may still not cover the goal.
    """
    plan = await make_plan(root, goal, scope / keys.draft(1))
    if plan.question or root.rubric is None:
        return plan, None
    try:
        verdict = await _grade(root, goal, plan, scope / keys.draft(1))
        if not verdict.passed:
            scope.emit("retry", agent=root.name, attempt=1, verdict=verdict.to_json())
            plan, verdict = await _replan(root, goal, plan, verdict, scope / keys.draft(2))
    except Stop as stop:
        if stop.reason in RESUMABLE_REASONS:
            raise
        return plan, Halt(Reason.GRADER_ERROR, f"The plan may not cover the goal. {stop.detail}")
    if plan.question or verdict.passed:
        return plan, None
    return plan, Halt(Reason.UNPLANNED, verdict.summary or "The plan did not pass its rubric.")


async def _replan(
    root: Agent, goal: Task, plan: Plan, verdict: Verdict, scope: Scope
) -> tuple[Plan, Verdict]:
    """Return a second plan and its verdict, or the first ones if the model gives no usable second."""
    try:
        second = await make_plan(root, replace(goal, feedback=Feedback(plan.to_text(), "", verdict)), scope)
    except Stop as stop:
        if stop.reason in RESUMABLE_REASONS:
            raise
        return plan, verdict
    return second, verdict if second.question else await _grade(root, goal, second, scope)


async def _grade(root: Agent, goal: Task, plan: Plan, scope: Scope) -> Verdict:
    scope.emit("judging", agent=root.name)
    verdict, _ = await judge(root, goal, plan.to_text(), Evidence(), scope, of_plan=True)
    if (step := (scope / keys.VERDICT).step).read(kinds.VERDICT) != verdict:
        await step.record(kinds.VERDICT, verdict)
    return verdict


def _describe_subagent(home: HomeConfig, name: str) -> Json:
    """Return what a planner is told of a subagent. `reach` has the tools of its whole team."""
    reach = {tool for member in home.team(name) for tool in member.grants} - ORCHESTRATOR_TOOLS
    if any(member.program for member in home.team(name)):
        reach.add("a program that reads and changes files, and runs commands")
    agent = home.agents[name]
    return {
        "name": name,
        "description": agent.description,
        "examples": agent.examples,
        "reach": sorted(reach),
    }


def _rule_table_refusals(parts: Sequence[Part], run: Run) -> list[str]:
    """Refuse each part that needs more outputs than its model's window holds.

    No other row of the rule table applies: parts share no transcript or cycle, and each has its own copy.
    """
    row = replace(run.home.rules[Fact.PILE], shape="add parts that each summarise some of them")
    return [
        row.message(f'part "{part.id}" needs {len(part.needs)} outputs, and its window holds {most}')
        for part in parts
        if row.refused_edge and len(part.needs) > 2 and len(part.needs) > (most := _max_inputs(part, run))
    ]


def _max_inputs(part: Part, run: Run) -> int:
    agent = run.home.agents.get(part.agent or "")
    room = window_capacity(run.models.window(agent.model) if agent else None)
    return max(2, min(int(run.home.rules[Fact.PILE].threshold), room // INPUTS_SHARE // SHORTEST_RESULT))

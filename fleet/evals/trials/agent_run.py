"""Running an agent of any kind once on a case's input, and describing how that ended."""

import json
from dataclasses import dataclass, replace

from fleet.checks import RunFacts, definition_of, expected_statuses, may_ask
from fleet.config.cases import Case, GradingSample
from fleet.gate.attempt import produce
from fleet.gate.grader import grade
from fleet.gate.judge import judge
from fleet.loop.scope import Scope
from fleet.runtime.goal import run_goal
from fleet.runtime.report import outcomes_in, status_in
from fleet.store import keys, kinds
from fleet.types.agent import Agent, Rubric
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import Reason, Stop
from fleet.types.messages import GradingRequest
from fleet.types.outcomes import Accepted, Halt, Parked, Part, flatten
from fleet.types.run_request import RunRequest
from fleet.types.verdict import LOWEST_PASSING_SCORE, Verdict
from fleet.types.work import Evidence, Task
from fleet.workspace import PrivateCopy

# These say nothing of how good the agent is, so they make a case errored and not failed.
INFRASTRUCTURE_ERRORS = frozenset(
    {Reason.MODEL_ERROR, Reason.GRADER_ERROR, Reason.AGENT_ERROR, Reason.REMOTE_ERROR}
)


@dataclass(frozen=True, slots=True)
class AgentRun:
    """What an agent did with a case's input.

    `shortfall` says why the status is not `done`. `declined` is true if the agent chose to park the work.
    `objection` says why a verdict failed.
    """

    output: str
    evidence: Evidence
    facts: RunFacts
    shortfall: str | None = None
    declined: bool = False
    objection: str | None = None


def asks_for_grading(case: Case) -> bool:
    """Whether any of the case's checks needs the grader's verdict."""
    return any(definition_of(check).needs_verdict for check in (*case.expect, *case.prefer))


async def run_agent(agent: Agent, case: Case, scope: Scope) -> AgentRun:
    """Run the agent on the case. Raises `Stop` if an infrastructure error prevented measuring it."""
    if case.grade:
        return await _grader(case.input, case.grade, scope.paid_by(agent))
    if agent.is_orchestrator:
        return await _orchestrator(agent, case.input, scope)
    return await _specialist(agent, case, scope.paid_by(agent))


async def _grader(task: str, sample: GradingSample, scope: Scope) -> AgentRun:
    job = GradingRequest(Task(task), sample.criteria, sample.output, Evidence())
    verdict = await grade(Rubric("case", sample.criteria), job, (), scope)
    output = json.dumps(verdict.to_json(), ensure_ascii=False)
    return AgentRun(output, Evidence(), RunFacts("done", (), 0, verdict.passed), objection=verdict.summary)


async def _specialist(agent: Agent, case: Case, scope: Scope) -> AgentRun:
    task = Task(case.input)
    copy = scope.workspace if isinstance(scope.workspace, PrivateCopy) else None
    result = await produce(agent, task, scope, copy)
    asides = list(scope.step.values(kinds.ASIDE))
    graded = False if asks_for_grading(case) else None
    called = dict.fromkeys(call.agent for call in scope.step.values(kinds.MODEL))
    dispatched = tuple(name for name in called if name in agent.subagents)
    facts = RunFacts("partial" if asides or result.halt else "done", dispatched, len(asides), graded)
    if result.approvals:
        tools = ", ".join(approval.tool for approval in result.approvals)
        return AgentRun("", result.evidence, replace(facts, status="waiting"), f"it waits to call {tools}")
    if halt := result.halt:
        _require_measured(halt)
        facts = replace(facts, parked=facts.parked + 1)
        return AgentRun(
            result.output or halt.detail, result.evidence, facts, _why(halt), halt.reason is Reason.DECLINED
        )
    shortfall = "; ".join(map(_why, asides)) or None
    agent_run = AgentRun(result.output, result.evidence, facts, shortfall, declined=bool(asides))
    may_wait = may_ask(agent.checks) and TESTS_PASS not in case.approve
    if graded is None and not (may_wait and expected_statuses(case.expect)):
        return agent_run
    verdict, evidence = await judge(agent, task, result.output, result.evidence, scope)
    facts = replace(facts, graded=verdict.passed)
    if may_wait and verdict.passed and evidence.doubt:
        shortfall = f"it waits for a person, since {'; '.join(evidence.doubt.reasons)}"
        agent_run, facts = replace(agent_run, shortfall=shortfall), replace(facts, status="waiting")
    return replace(agent_run, facts=facts, objection=_objection(verdict))


def _objection(verdict: Verdict) -> str:
    """Return a verdict's summary, and what was found for each check or criterion that fails it alone."""
    failing = (each for each in verdict.criteria if each.score < LOWEST_PASSING_SCORE)
    return "\n".join([verdict.summary, *(f"{each.name}: {each.justification}" for each in failing)])


async def _orchestrator(agent: Agent, goal: str, scope: Scope) -> AgentRun:
    """Run an orchestrator. The root takes the input as a goal, and any other takes it as a part."""
    own = () if agent.name == scope.run.home.root else (Part(agent.name, agent.name, goal),)
    request = RunRequest(goal, str(scope.workspace.root), own)
    ending = await (scope / keys.ENDING).step.once(kinds.ENDING, lambda: run_goal(request, scope))
    outcomes = outcomes_in(scope.step)
    status = status_in(scope.step)
    everything = list(flatten(outcomes))
    for each in everything:
        if isinstance(each, Parked):
            _require_measured(each)
    inner = everything[len(own) :]
    parked = [each for each in inner if isinstance(each, Parked)] or [
        each for each in outcomes if isinstance(each, Parked)
    ]
    dispatched = tuple(dict.fromkeys(each.part.agent for each in inner if each.part.agent and each.attempts))
    texts = [
        ending.question or ending.error or ending.summary,
        *(each.output for each in outcomes if isinstance(each, Accepted)),
        *(each.detail for each in parked),
    ]
    cause = ending.question or ending.error or "; ".join(map(_why, parked)) or "a call needs approval"
    return AgentRun(
        "\n\n".join(filter(None, texts)),
        await _evidence(scope),
        RunFacts(status, dispatched, len(parked), status == "done"),
        None if status == "done" else f"the run ended {status}: {cause}",
        declined=bool(parked) and all(each.reason is Reason.DECLINED for each in parked),
    )


async def _evidence(scope: Scope) -> Evidence:
    """Return the evidence of the whole team's tool calls, and the changes that landed."""
    calls = scope.step.values(*kinds.TOOL_CALLS)
    evidence = sum((ran.outcome.evidence for ran in calls), Evidence())
    if not isinstance(scope.workspace, PrivateCopy):
        return evidence
    patch = await scope.workspace.changes()
    return replace(evidence, patch=patch, diff=scope.workspace.diff(patch))


def _require_measured(end: Halt | Parked) -> None:
    if end.reason in INFRASTRUCTURE_ERRORS:
        raise Stop(end.reason, end.detail)


def _why(end: Halt | Parked) -> str:
    return f"{end.reason.value}: {end.detail}"

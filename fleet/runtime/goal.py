"""Running a goal: plan it, dispatch its parts and summarise them. The report is built from the journal."""

import itertools
from dataclasses import replace

from fleet.gate.copies import enter_copy
from fleet.gate.suite_preflight import require_planned_suites
from fleet.loop.scope import Scope
from fleet.orchestrator.dispatch import dispatch
from fleet.orchestrator.planner import graded_plan
from fleet.orchestrator.summary import write_summary
from fleet.prompts import render
from fleet.runtime.plan_review import review_plan
from fleet.store import keys, kinds
from fleet.store.disk import write_atomically
from fleet.store.records import UNPLANNED, Ending, Plan
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop
from fleet.types.outcomes import Halt, Parked, Part, Wait, Waiting
from fleet.types.run_request import RunRequest
from fleet.types.work import Task
from fleet.workspace import PrivateCopy, finish_landings


async def run_goal(request: RunRequest, scope: Scope) -> Ending:
    """Plan the goal, work on its parts, and return how the execution ended."""
    home = scope.run.home
    try:
        plan = await (scope / keys.PLAN).step.once(kinds.PLAN, lambda: _plan(request, scope))
    except NeedsAnswer as asked:
        return Ending(question=str(asked))
    except PlanRefused:
        return Ending(refused=True)
    except Wait as wait:
        return Ending(approvals=wait.approvals)
    except Stop as stop:
        return Ending(error=stop.detail, error_reason=stop.reason)
    await finish_landings(scope.workspace, scope.step)
    await require_planned_suites(plan.parts, scope)
    if not request.apply:
        _, scope = await enter_copy(scope)
    root = None if request.parts else home.agents[home.root]
    feedback = {part: retry.feedback for part, retry in request.retries.items()}
    tasks = {
        p.id: Task(p.task, request.inputs.get(p.id, {}), feedback.get(p.id), thread=request.thread)
        for p in plan.parts
    }
    outcomes = await dispatch(plan.parts, scope, root.fallback if root else None, tasks)
    ending = Ending(patch=await _save_patch(scope))
    if root and not any(isinstance(each, Waiting) for each in outcomes):
        ending = replace(ending, summary=await write_summary(root, outcomes, scope.paid_by(root)))
    return ending


class NeedsAnswer(Exception):
    """The root cannot plan until a person has answered."""


class PlanRefused(Exception):
    """A person has said no to the root's plan."""


async def record_answer(text: str, step: Step) -> None:
    """Record the answer to the question that the run waits on."""
    rounds = (step / keys.round_(number) / keys.ANSWER for number in itertools.count(1))
    await next(each for each in rounds if not each.done).record(kinds.ANSWER, text)


async def _plan(request: RunRequest, scope: Scope) -> Plan:
    """Return the run's plan. Each answer to a question, and each correction, starts a new round.

    Raises `NeedsAnswer` if the root's question has no answer yet. With `--review-plan`, raises `Wait` until a
    person has decided on the plan, and `PlanRefused` if they say no.
    """
    if request.parts:
        return Plan(request.parts)
    root = scope.run.home.agents[scope.run.home.root]
    if root.graph:
        return Plan((Part("a", root.name, request.goal),))
    answers: list[tuple[Plan, str]] = []
    while True:
        here = (scope / keys.round_(len(answers) + 1)).paid_by(root)
        goal = render("goal", goal=request.goal, answers=answers)
        try:
            plan, gap = await graded_plan(root, Task(goal, thread=request.thread), here)
        except Stop as stop:
            if stop.reason is not Reason.DECLINED:
                raise
            plan, gap = Plan(), Halt(stop.reason, stop.detail)
        answer = (here / keys.ANSWER).step.read(kinds.ANSWER)
        if answer is None and plan.question is not None:
            raise NeedsAnswer(plan.question)
        if answer is None and request.review_plan and plan.parts:
            answer = await _correction(root, plan, gap, here)
        if answer is None:
            return await _park_unplanned(plan, gap, goal, scope)
        answers.append((plan, answer))


async def _correction(root: Agent, plan: Plan, gap: Halt | None, scope: Scope) -> str | None:
    """Have a person review a round's plan. Return their correction, or None if they approve."""
    review = await review_plan(root, plan, gap, scope)
    if review.correction:
        # Like an answer, it ends the round.
        await (scope / keys.ANSWER).step.record(kinds.ANSWER, review.correction)
    elif not review.approved:
        raise PlanRefused
    return review.correction


async def _park_unplanned(plan: Plan, gap: Halt | None, goal: str, scope: Scope) -> Plan:
    """Park what the plan leaves out, so that a run is never done on half a goal."""
    if gap:
        task = gap.detail if gap.reason is Reason.UNPLANNED else goal
        left_out = Parked(Part(UNPLANNED, None, task), gap.reason, gap.detail)
        await (scope / keys.UNPLANNED).step.record(kinds.ASIDE, left_out)
        scope.emit("notice", text=f"✖ parked: {gap.reason}. The plan may not cover the whole goal.")
        await scope.run.park(left_out)
    return plan


async def _save_patch(scope: Scope) -> str | None:
    """With `--no-apply`, write the accepted changes to the run's folder and return the file's path."""
    if not isinstance(scope.workspace, PrivateCopy) or not (patch := await scope.workspace.changes()):
        return None
    path = scope.run.folder / "changes.patch"
    write_atomically(path, scope.workspace.patch_file(patch))
    return str(path)

"""Judging a result: the checks run first, and the grader is asked only if they all hold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fleet.checks import Subject, run_checks
from fleet.gate.grader import grade
from fleet.loop.conventions import Conventions
from fleet.loop.converse import prompt_capacity
from fleet.loop.scope import Scope
from fleet.prompts import excerpt
from fleet.store import keys, kinds
from fleet.types.agent import Agent
from fleet.types.checks import Check, CheckResult
from fleet.types.errors import Stop
from fleet.types.messages import GradingRequest
from fleet.types.verdict import Score, Verdict
from fleet.types.work import Evidence, Patch, Task
from fleet.workspace import matches

LONGEST_DETAIL = 4000


async def judge(
    agent: Agent, task: Task, output: str, evidence: Evidence, scope: Scope, *, of_plan: bool = False
) -> tuple[Verdict, Evidence]:
    """Return the verdict, and the evidence with the test results. A doubt in it still needs a person."""
    rubric = agent.judged_by
    results = check_write_paths(agent, evidence.patch)
    if rubric.checks and not results:
        subject = Subject(task.text, output, evidence, scope.workspace)
        step = (scope / keys.CHECKS).step
        results = await step.once(kinds.CHECKS, lambda: run_redacted_checks(rubric.checks, subject, scope))
    evidence = replace(evidence, tested=(*evidence.tested, *(each for each in results if each.proof)))
    if missed := [result for result in results if not result.held]:
        return failing_verdict(rubric.name, missed), evidence
    if not rubric.criteria:
        held = ", ".join(result.label for result in results)
        return Verdict(rubric.name, (), f"All checks held: {held}."), evidence
    if doubt := evidence.doubt:
        diff = scope.workspace.diff(tuple(each for each in evidence.patch if each.path in doubt.files))
        evidence = replace(evidence, test_diff=scope.run.secrets.redact(diff))
    # The grader judges this attempt alone, so it is not told of earlier ones.
    shown = evidence if of_plan else _for_the_grader(agent, output, evidence, scope)
    asked = Task(task.text, task.inputs, thread=task.thread)
    job = GradingRequest(asked, rubric.criteria, output, shown, of_plan)
    return await grade(rubric, job, results, scope / keys.GRADING), evidence


def _for_the_grader(agent: Agent, output: str, evidence: Evidence, scope: Scope) -> Evidence:
    """Return the evidence with the project's conventions, and quoted sources cut to their passages."""
    if evidence.sources:
        from fleet.gate.quoted_lines import narrow_sources

        evidence = replace(evidence, sources=narrow_sources(evidence.sources, output))
    grader = scope.run.home.agents[scope.run.home.grader]
    if not grader.conventions:
        return evidence
    conventions = Conventions(agent, scope, prompt_capacity(grader, scope) // 2)
    return replace(evidence, conventions=conventions.covering(change.path for change in evidence.patch))


async def run_redacted_checks(
    checks: Iterable[Check], subject: Subject, scope: Scope
) -> tuple[CheckResult, ...]:
    """Run checks, with keys redacted from their results and errors, and long details shortened."""
    redact = scope.run.secrets.redact_json
    try:
        results = await run_checks(checks, subject)
    except Stop as stop:
        raise Stop(stop.reason, redact(stop.detail)) from None
    return tuple(replace(each, detail=excerpt(each.detail, LONGEST_DETAIL)) for each in redact(results))


def failing_verdict(rubric: str, missed: Sequence[CheckResult]) -> Verdict:
    """Return a verdict in which each check that did not hold is a criterion scored 0."""
    scores = tuple(Score(result.label, result.detail, 0) for result in missed)
    return Verdict(rubric, scores, f"Failed: {'; '.join(result.label for result in missed)}.")


def check_write_paths(agent: Agent, patch: Patch) -> tuple[CheckResult, ...]:
    """Return a failed result if the patch changes files outside the agent's write paths, else nothing."""
    bounds = agent.write_paths
    outside = [change.path for change in patch if bounds is not None and not matches(change.path, bounds)]
    if not outside:
        return ()
    detail = (
        f"It changed {', '.join(outside[:20])}, but may write only to {', '.join(bounds or ['nothing'])}."
    )
    return (CheckResult("write paths", False, detail),)

"""`--review-plan`: showing the root's plan to a person, as an approval, before any part starts."""

from fleet.gate.approvals import run_with_approvals
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.records import Plan, PlanReview
from fleet.types.agent import Agent
from fleet.types.outcomes import PLAN_REVIEW, Approval, Halt, Result, Wait


async def review_plan(root: Agent, plan: Plan, gap: Halt | None, scope: Scope) -> PlanReview:
    """Return what the person said of the plan of one round, or raise `Wait` if nobody has decided yet.

    A denial with a reason is a correction, and one without is a refusal.
    """
    run, scope = scope.run, scope / keys.REVIEW
    shown = {"parts": [part.to_json() for part in plan.parts], "left_out": gap.detail if gap else None}
    # The id depends on the plan, so that a yes never covers a plan that was made again after an edit.
    approval = Approval(digest(run.id, scope.step.key, shown)[:8], "", root.name, PLAN_REVIEW, shown)

    async def pending() -> Result:
        return Result(approvals=() if run.decisions.on(approval.id) else (approval,))

    await run_with_approvals(pending, scope)
    if (decision := run.decisions.on(approval.id)) is None:
        raise Wait([approval])
    correction = "" if decision.approved else run.secrets.redact(decision.reason or "").strip()
    review = PlanReview(plan.parts, decision.approved, correction or None)
    if scope.step.read(kinds.REVIEW) != review:
        await scope.step.record(kinds.REVIEW, review)
    return review

"""Asking a person about a change that passed, but that its tests alone cannot accept."""

from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import Decision, digest
from fleet.store.records import Approved
from fleet.store.serialization import dump
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.checks import TESTS_PASS, Doubt, Proof
from fleet.types.outcomes import Approval
from fleet.types.work import Patch


async def decide_doubt(
    agent: Agent, doubt: Doubt, proof: Proof, patch: Patch, scope: Scope
) -> Decision | Approval:
    """Return the decision on a doubt, or the approval request if nobody has decided yet."""
    run, shown = scope.run, _changes_to_show(doubt, patch)
    name = digest(run.id, scope.step.key, dump(Patch, patch))[:8]
    decision = run.decisions.on(name)
    if decision is None and (
        TESTS_PASS in run.decisions.approved_tools or _approved_below(doubt, shown, scope)
    ):
        decision = Decision(approved=True)
    if decision is None:
        arguments = {
            "reasons": list(doubt.reasons),
            "proof": proof.line,
            "changed_tests": list(proof.changed_tests),
            "diff": run.secrets.redact(scope.workspace.diff(shown)),
        }
        return Approval(name, scope.part, agent.name, TESTS_PASS, arguments)
    if decision.approved and not (scope / keys.APPROVED).step.done:
        await (scope / keys.APPROVED).step.record(kinds.APPROVED, Approved(doubt.about, shown))
    return decision


def is_approved(doubt: Doubt, scope: Scope) -> bool:
    """Return whether a doubt raised during a merge concerns only what was already approved in this run."""
    about = {name for each in _approvals(scope.step.root) for name in each.about}
    return TESTS_PASS in scope.run.decisions.approved_tools or about.issuperset(doubt.about)


def _changes_to_show(doubt: Doubt, patch: Patch) -> Patch:
    """Return what the person is shown: the changes to tests, or the whole patch if it has none."""
    return tuple(change for change in patch if change.path in doubt.files) or patch


def _approved_below(doubt: Doubt, shown: Patch, scope: Scope) -> bool:
    """Return whether an orchestrator or a graph passes on only what was approved for its own parts."""
    below = _approvals(scope.step)
    about = {name for each in below for name in each.about}
    seen = {(change.path, change.after) for each in below for change in each.shown}
    return about.issuperset(doubt.about) and all((change.path, change.after) in seen for change in shown)


def _approvals(step: Step) -> list[Approved]:
    return list(step.values(kinds.APPROVED))

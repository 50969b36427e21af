"""The nodes that say yes or no: `check`, decided by code, and `approve`, decided by a person."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from fleet.checks import Subject, definition_of
from fleet.checks.loading import checks
from fleet.gate.judge import run_redacted_checks
from fleet.graphs.nodes.base import DeclaredNames, Fields, NodeType, Parsers
from fleet.graphs.spec import GraphNode, NodeAction, Template, find_all
from fleet.graphs.templates import TEMPLATE
from fleet.parsing.yaml_nodes import YamlNode
from fleet.store.approvals import digest
from fleet.types.checks import Check, CheckResult
from fleet.types.errors import Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.outcomes import Approval, Wait
from fleet.types.work import Evidence
from fleet.workspace import PrivateCopy

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit


@dataclass(frozen=True, slots=True)
class RunChecks(NodeType):
    """`check`: runs checks on the node's `input`. The value is `{passed, failures}`."""

    yaml_key = "check"
    always_verifies = True

    checks: tuple[Check, ...]

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        parser = checks(declared.tools).then(declared.reject_templates)
        return {"check": parser.about("Checks on the node's input. Its value is {passed, failures}.")}

    @classmethod
    def from_fields(cls, fields: Fields, place: YamlNode) -> Self:
        if not fields["check"]:
            raise place.error("this would pass anything; add a check")
        return cls(fields["check"])

    async def run(self, visit: Visit) -> Json:
        scope, workspace = visit.scope, visit.scope.workspace
        needs_patch = any(each.runs_command or each.reads_changes for each in map(definition_of, self.checks))
        evidence = visit.evidence_so_far()
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(workspace, PrivateCopy) and needs_patch:
                # A copy has one scratch tree for its checks, so they take turns.
                await stack.enter_async_context(scope.run.locks[f"checks/{workspace.name}"])
                patch = await workspace.changes()
                diff = scope.run.secrets.redact(workspace.diff(patch))
                evidence = replace(evidence, patch=patch, diff=diff)
            subject = Subject(visit.state.task.text, visit.input_text(), evidence, workspace)
            results = await run_redacted_checks(self.checks, subject, scope)
        # Keep the test results: if they are in doubt, a person is asked once the graph's work is graded.
        if tested := tuple(each for each in results if each.proof):
            visit.log.own_evidence.append(Evidence(tested=tested))
        missed = [each for each in results if not each.held or _is_still_red(each)]
        failures = [f"{each.label}: {each.detail}" for each in missed]
        return {"passed": not failures, "failures": failures}

    def raise_on_failure(self, value: Any, node: GraphNode) -> None:
        if not value["passed"] and not _branches_on_result(node):
            raise Stop(Reason.FAILED_GRADING, "; ".join(value["failures"]))

    def inspects(self, earlier: NodeAction, home: HomeConfig) -> bool:
        """Checks read the evidence of every node before them."""
        return True


@dataclass(frozen=True, slots=True)
class Approve(NodeType):
    """`approve`: waits for a person to answer a question. The value is `{approved, reason}`."""

    yaml_key = "approve"
    input_belongs_in = "approve"
    asks_person = True

    question: Template

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        parser = TEMPLATE.then(lambda question, _: cls(question))
        return {"approve": parser.about("A question for a person. Its value is {approved, reason}.")}

    async def run(self, visit: Visit) -> Json:
        scope, run = visit.scope, visit.scope.run
        if visit.node.name in run.decisions.approved_tools:
            return {"approved": True, "reason": None}
        asked = {"question": run.secrets.redact(visit.render(self.question))}
        approval_id = digest(run.id, scope.step.key, asked)[:8]
        if (decision := run.decisions.on(approval_id)) is None:
            raise Wait([Approval(approval_id, scope.part, visit.agent.name, visit.node.name, asked)])
        return {"approved": decision.approved, "reason": decision.reason}

    def raise_on_failure(self, value: Any, node: GraphNode) -> None:
        if not value["approved"] and not _branches_on_result(node):
            raise Stop(Reason.DENIED, f"A person said no. {value['reason'] or ''}".strip())


def _branches_on_result(node: GraphNode) -> bool:
    """Whether a `when` of the node reads what it writes. If not, a no must stop the branch, or be missed."""
    return any(when.reads.intersection(node.writes) for when in find_all(node.next, Template))


def _is_still_red(result: CheckResult) -> bool:
    """Whether tests still fail and none proves the change. A graph can try again before a person is asked."""
    return bool(result.proof and result.proof.fixes_nothing)

"""Approving or denying a waiting call from outside its run, which may be stopped or still going."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from fleet.config import read_home
from fleet.runtime.report import approvals_in
from fleet.store.approvals import Decision, DecisionStore
from fleet.store.journal import Journal
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.outcomes import Approval


def decide(
    state: Path, approval_id: str, decision: Decision, env: Mapping[str, str] = os.environ
) -> tuple[RunFolder, Approval]:
    """Store a decision on a waiting call, with keys redacted, and return the call with its run."""
    if decision.reason:
        decision = Secrets.of(read_home(state.parent, env).home).redact_json(decision)
    for folder in reversed(RunFolder.all(state)) if approval_id.isalnum() else ():
        decisions = DecisionStore(folder.path)
        approval = _waiting_in(folder).get(approval_id)
        if approval and decisions.decide(approval_id, decision):
            return folder, approval
        if earlier := decisions.on(approval_id):
            raise FleetError(
                f"{approval_id} was already {'approved' if earlier.approved else 'denied'}, and a decision "
                f"is made once. To see where its run stands: fleet show {folder.id}"
            )
    raise FleetError(
        f'No waiting call has the id "{approval_id}". `fleet runs` shows which runs wait, '
        "and `fleet show RUN` their calls."
    )


def _waiting_in(folder: RunFolder) -> dict[str, Approval]:
    # One damaged run must not stand in the way of the others.
    with contextlib.suppress(FleetError):
        return {each.id: each for each in approvals_in(Step(Journal.read(folder.journal)))}
    return {}

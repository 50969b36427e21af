"""Ending a run that cannot start or go on while nobody is there, with its unfinished work parked."""

import contextlib
from pathlib import Path

from fleet.runtime.parking import ParkedListWriter
from fleet.runtime.report import outcomes_in, read_report, save_report, status_in, with_parked
from fleet.runtime.run_report import RunReport
from fleet.store import keys, kinds
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList
from fleet.store.records import UNPLANNED, Ending
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.errors import Reason
from fleet.types.outcomes import Accepted, Outcome, Parked, Part, Waiting
from fleet.types.run_request import RunRequest


async def abandon(folder: RunFolder, state: Path, why: str) -> RunReport:
    """End an unfinished run as `failed`, and park what it has not done. No agent is loaded.

    Its parts stay open in the journal, so a person can either resume the run or retry the items.
    """
    with folder.held(), contextlib.closing(Journal.open(folder.journal)) as journal:
        header, step = folder.header(), Step(journal)
        if status_in(step) not in ("interrupted", "waiting"):
            return with_parked(read_report(folder), state)
        reason = Reason.NOT_FINISHED if step.count(kinds.EXECUTION) else Reason.NOT_STARTED
        parked = ParkedListWriter(ParkedList(state), folder, header.order, step)
        await parked.settle(_with_rest_parked(header.order, step, reason, why))
        await (step / keys.ENDING).record(kinds.ENDING, Ending(error=why, error_reason=reason))
        return with_parked(save_report(folder, header, step), state)


def _with_rest_parked(request: RunRequest, step: Step, reason: Reason, why: str) -> list[Outcome]:
    outcomes = outcomes_in(step)
    if not (step / keys.PLAN).done:
        outcomes += map(Waiting, request.parts or [Part(UNPLANNED, None, request.goal)])
    outputs = {each.part.id: each.output for each in outcomes if isinstance(each, Accepted)}

    def parked(part: Part) -> Parked:
        inputs = {need: outputs[need] for need in part.needs if need in outputs}
        return Parked(part, reason, why, inputs=inputs)

    return [parked(each.part) if isinstance(each, Waiting) else each for each in outcomes]

"""Running trials that can be resumed after a kill, and that share one budget."""

import time
from dataclasses import dataclass
from typing import Any

from fleet.evals.improve.evaluator import BudgetSpent
from fleet.evals.trials.fakes import LiveModels, TrialNotes
from fleet.evals.trials.recordings import TRIAL_FOLDER, replace_in_json
from fleet.evals.trials.runner import CaseSetup, TrialRunner
from fleet.evals.trials.scoring import TrialResult
from fleet.loop.history import CHARACTERS_PER_TOKEN
from fleet.loop.scope import ModelSource
from fleet.models import worst_case_usage
from fleet.models.call_context import current_call
from fleet.store import keys, kinds
from fleet.store.budget import Ledger
from fleet.store.journal import Entry, Journal
from fleet.store.steps import Step
from fleet.types.errors import FleetError, Stop
from fleet.types.messages import Model, ModelSpec, Reply, Request

# The steps that a trial cannot do again for free. A recording keeps the same ones.
_SAVED_KINDS = (kinds.MODEL.name, kinds.OUTSIDE.name, kinds.DESCRIBED.name)


class _SavedJournal(Journal):
    """A trial's journal in memory, whose paid steps are also kept under `saved` and charged to `ledger`.

    A resumed trial has a new `folder`, so the saved steps hold a placeholder for it.
    """

    def __init__(self, saved: Step, folder: str, ledger: Ledger) -> None:
        earlier = (
            Entry(
                keys.relative(each.key, saved.key),
                each.kind,
                replace_in_json(each.value, TRIAL_FOLDER, folder),
            )
            for each in saved.entries()
        )
        super().__init__(None, earlier)
        self._saved, self._folder, self._ledger = saved, folder, ledger

    async def add(self, key: str, kind: str, value: Any, seconds: float = 0.0) -> None:
        entry = Entry(key, kind, value, seconds=seconds)
        # This comes before any wait, so a call that was queued behind this one sees what it cost.
        if call := kinds.MODEL.read(entry):
            self._ledger.charge(call)
        await super().add(key, kind, value, seconds)
        if kind in _SAVED_KINDS:
            portable = replace_in_json(value, self._folder, TRIAL_FOLDER)
            await (self._saved / key).record_copy(Entry(key, kind, portable, seconds=seconds))


@dataclass(slots=True)
class _BudgetedModels:
    """The models of one trial, whose calls wait for room in the shared budget. `spent` says it had none."""

    models: ModelSource
    ledger: Ledger
    spent: str | None = None

    def get(self, spec: ModelSpec) -> Model:
        return _BudgetedModel(self, spec)

    def window(self, spec: ModelSpec) -> int | None:
        return self.models.window(spec)


@dataclass(frozen=True, slots=True)
class _BudgetedModel:
    source: _BudgetedModels
    spec: ModelSpec

    async def complete(self, request: Request) -> Reply:
        most = worst_case_usage(self.spec, len(str(request)) // CHARACTERS_PER_TOKEN)
        queued, admitted = time.monotonic(), False
        try:
            async with self.source.ledger.admit((), "", str(self.spec), most):
                admitted = True
                current_call().waited += time.monotonic() - queued
                return await self.source.models.get(self.spec).complete(request)
        except Stop as stop:
            if not admitted:
                self.source.spent = stop.detail
            raise


class ResumableTrials(TrialRunner):
    """Runs live trials whose model calls are journaled one by one."""

    async def resume(self, setup: CaseSetup, models: ModelSource, saved: Step, ledger: Ledger) -> TrialResult:
        """Run a trial, or the rest of one whose earlier steps are under `saved`.

        A trial that met an outage or the end of the budget says nothing of the instructions. It has no
        result, and raises `FleetError` or `BudgetSpent`.
        """
        notes, budgeted = TrialNotes(), _BudgetedModels(models, ledger)
        async with self._open_folder(setup) as (folder, workspace):
            journal = _SavedJournal(saved, str(folder), ledger)
            result = await self._run(setup, LiveModels(budgeted, notes), notes, journal, folder, workspace)
        if budgeted.spent:
            raise BudgetSpent(budgeted.spent)
        if notes.outage:
            raise FleetError(
                f"The case {setup.case.name} could not be measured: {result.detail}\n"
                "Run the same command again to go on from here."
            )
        return result

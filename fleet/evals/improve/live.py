"""The evaluator that calls real models. It journals all that it pays for, and keeps to one budget."""

import asyncio
import contextlib
import functools
import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fleet.config.cases import Case
from fleet.evals.case_runner import set_up_case
from fleet.evals.improve.evaluator import BudgetSpent, Observation
from fleet.evals.improve.proposer import ask_for_rewrite, objection_to
from fleet.evals.improve.search import most_trials
from fleet.evals.improve.target import Target
from fleet.evals.improve.trials import ResumableTrials
from fleet.evals.trials.fakes import LiveModels, TrialNotes
from fleet.evals.trials.runner import CaseSetup
from fleet.evals.trials.scoring import TrialResult
from fleet.loop.concurrency import run_concurrently
from fleet.loop.scope import Scope
from fleet.models import ModelPool
from fleet.runtime.assembly import build_run
from fleet.runtime.report import active_seconds
from fleet.store import kinds
from fleet.store.approvals import digest
from fleet.store.budget import RUN, Ledger
from fleet.store.kinds import Kind
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.types.agent import Budget
from fleet.types.errors import FleetError, InvalidReply, Reason, Stop
from fleet.types.messages import Usage
from fleet.types.run_request import RunRequest
from fleet.workspace import open_workspace

TRIAL = Kind("trial", TrialResult)
PROPOSAL = Kind("proposal", str)  # Empty if the proposer gave nothing that can be used.

PROGRESS_EVERY = 20


class LiveEvaluator:
    """An `Evaluator` on the home's models.

    The search is not asynchronous, so each call runs the event loop of `loop` until its work is done.
    """

    def __init__(
        self,
        target: Target,
        budget: Budget,
        step: Step,
        models: ModelPool,
        loop: asyncio.Runner,
        scratch: Path,
        notify: Callable[[str], None],
    ) -> None:
        self._target, self._budget, self._step, self._models = target, budget, step, models
        self._loop, self._scratch, self.notify = loop, scratch, notify
        self.longest_text = target.longest_text
        self._secrets = Secrets.of(target.home)
        self._trials = ResumableTrials(target.home, scratch)
        self._ledger = Ledger({RUN: budget}, active_seconds(step))
        for call in step.values(kinds.MODEL):
            self._ledger.charge(call)
        embedded = any(spec.provider == "local" for spec in target.models)
        self._at_once = 1 if embedded else target.home.concurrency
        self._results: defaultdict[str, dict[str, TrialResult]] = defaultdict(dict)

    @property
    def usage(self) -> Usage:
        """What all the executions of this improvement have spent."""
        return sum((call.reply.usage for call in self._step.values(kinds.MODEL)), Usage())

    def accepts(self, text: str) -> bool:
        return objection_to(text, self.longest_text, self._secrets) is None

    def run(
        self, text: str, cases: Sequence[Case], *, row: str | None = None, trial: int = 1, reserve: int = 0
    ) -> list[TrialResult]:
        row, of_text = row or self._target.row, self._step / f"text-{digest(text)}"
        steps = [of_text / f"trial-{digest(row, case.name, trial)}" for case in cases]
        if pending := [(case, step) for case, step in zip(cases, steps, strict=True) if not step.done]:
            self._require_room(len(pending), reserve)
            if len(pending) > PROGRESS_EVERY or row != self._target.row:
                self.notify(f"Running {len(pending)} of the cases of {row}.")
            self._loop.run(self._run_trials(text, row, pending))
        results = {step.key: result for step in steps if (result := step.read(TRIAL))}
        if not self._results and all(each.verdict == "errored" for each in results.values()):
            # The first cases show a broken set-up. Withdrawn, they run again once it is mended.
            self._loop.run(run_concurrently(step.forget() for step in steps))
            raise FleetError(f"No case of {row} can be measured: {results[steps[0].key].detail}")
        self._results[text] |= results
        return list(results.values())

    def propose(self, text: str, seen: Sequence[Observation], *, number: int, reserve: int = 0) -> str | None:
        step = self._step / f"proposal-{number}-{digest(text, [each.case.name for each in seen])}"
        if not step.done:
            self._require_room(len(seen), reserve)
            self.notify(f"Asking {self._target.proposer.model} for rewrite {number}.")
        return self._loop.run(step.once(PROPOSAL, lambda: self._ask(text, seen, step))) or None

    async def _run_trials(self, text: str, row: str, pending: Sequence[tuple[Case, Step]]) -> None:
        waiting, finished, spent = iter(pending), itertools.count(1), []

        async def worker() -> None:
            # The end of the budget is not raised at once, since that would cancel calls that are paid for.
            try:
                for case, step in waiting:
                    setup = self._setup(text, row, case)
                    resume = functools.partial(self._trials.resume, setup, self._models, step, self._ledger)
                    await step.once(TRIAL, resume)
                    if (done := next(finished)) % PROGRESS_EVERY == 0 and done < len(pending):
                        self.notify(f"  {done} of {len(pending)} cases")
            except BudgetSpent as error:
                spent.append(error)

        await run_concurrently(worker() for _ in range(min(len(pending), self._at_once)))
        if spent:
            raise spent[0]

    def _setup(self, text: str, row: str, case: Case) -> CaseSetup:
        target = self._target
        home = set_up_case(target.home, target.agent_of(row), case).home
        agent = target.file.agent_with(text, home.agents[target.row], home)
        home = replace(home, agents={**home.agents, agent.name: agent})
        return CaseSetup(case, home.agents[target.agent_of(row)], home)

    async def _ask(self, text: str, seen: Sequence[Observation], step: Step) -> str:
        target, notes, folder = self._target, TrialNotes(), self._scratch / "proposer"
        folder.mkdir(exist_ok=True)
        run = build_run(
            target.home,
            RunRequest("improve", str(folder)),
            run_id="improve",
            folder=folder,
            models=LiveModels(self._models, notes),
            ledger=self._ledger,
        )
        scope = Scope(run, step, open_workspace(folder, store=folder, protected=(), sandbox="auto"))
        try:
            with contextlib.suppress(InvalidReply):
                return await ask_for_rewrite(
                    target.proposer, text, target.fixed_text, seen, self.longest_text, scope
                )
        except Stop as stop:
            if stop.reason is Reason.BUDGET:
                raise BudgetSpent(stop.detail) from None
            if notes.outage:
                raise FleetError(
                    f"The proposer did not answer: {self._secrets.redact(notes.outage)}\n"
                    "Run the same command again to go on from here."
                ) from None
        self.notify("The proposer gave no instructions that can be used.")
        return ""

    def _require_room(self, trials: int, reserve: int) -> None:
        """Raise `BudgetSpent` if these trials would leave too little for `reserve` more."""
        if not reserve or self._budget == Budget():
            return
        usage = self.usage
        amounts: dict[str, tuple[float, Callable[[TrialResult], float]]] = {
            "usd": (usage.usd or 0, lambda each: each.usage.usd or 0),
            "tokens": (usage.tokens, lambda each: each.usage.tokens),
            "minutes": (self._ledger.active_seconds / 60, lambda each: each.seconds / 60 / self._at_once),
        }
        for kind, (spent, cost_of) in amounts.items():
            limit = getattr(self._budget, kind)
            if limit is not None and (needed := spent + self._estimate(trials + reserve, cost_of)) > limit:
                split = self._target.split
                longest = self._estimate(most_trials(split.training, split.selection) + reserve, cost_of)
                raise BudgetSpent(
                    f"To go one step further and still test the held-out cases would take about "
                    f"{kind}={_figure(needed)}. The longest search would take about "
                    f"{kind}={_figure(max(needed, longest))}, plus the proposer's calls."
                )

    def _estimate(self, trials: int, cost_of: Callable[[TrialResult], float]) -> float:
        """Estimate the cost of some trials, which include those of the current text on the held-out cases.

        The others are taken to cost as much as those of the dearest candidate so far. Each text's mean leaves
        out its dearest trial, which often pays for loading a model or filling a cache.
        """
        costs = {text: sorted(map(cost_of, each.values()))[:-1] for text, each in self._results.items()}
        means = {text: statistics.fmean(each) for text, each in costs.items() if each}
        current, held_out = means.pop(self._target.file.text, 0), len(self._target.split.held_out)
        return held_out * current + (trials - held_out) * max(means.values(), default=current)


def _figure(amount: float) -> str:
    return f"{amount:.0f}" if amount >= 100 else f"{amount:.2g}"

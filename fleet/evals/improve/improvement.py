"""One improvement from start to end: its folder and journal, the search, the decision and the patch."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from fleet.evals.improve.decision import LEVEL, Decision, Score, decide, trials_to_decide
from fleet.evals.improve.evaluator import BudgetSpent
from fleet.evals.improve.live import LiveEvaluator
from fleet.evals.improve.search import SearchResult, search
from fleet.evals.improve.target import Target
from fleet.installation import install_command
from fleet.models import ModelPool
from fleet.runtime.report import active_seconds
from fleet.store import keys, kinds
from fleet.store.disk import write_atomically, writing
from fleet.store.journal import Journal
from fleet.store.kinds import Kind
from fleet.store.runs import RunBusyError, RunFolder, make_state
from fleet.store.secrets import Secrets
from fleet.store.serialization import dump
from fleet.store.steps import Step
from fleet.types.agent import Budget
from fleet.types.errors import FleetError
from fleet.types.messages import Json, Usage

VERSION = 1
# Journaled before any held-out case runs. After that the search is closed, whatever the budget.
CHOICE = Kind("choice", SearchResult)

Outcome = Literal["kept", "too_few_cases", "no_candidate", "budget", "within_noise", "regression"]


@dataclass(frozen=True, slots=True)
class Improvement:
    """The result of `fleet improve`. `stopped` says why the budget ended the search or the test."""

    target: Target
    search: SearchResult = SearchResult(())
    decision: Decision | None = None
    stopped: str | None = None
    patch: Path | None = None
    applied: bool = False
    usage: Usage = Usage()
    seconds: float = 0

    @property
    def outcome(self) -> Outcome:
        if self.target.split.more_needed:
            return "too_few_cases"
        if self.decision is None:
            return "budget" if self.stopped else "no_candidate"
        if not self.decision.significant:
            return "within_noise"
        return "kept" if self.decision.kept else "regression"

    def to_json(self) -> Json:
        target, split, decision, winner = self.target, self.target.split, self.decision, self.search.winner
        file, home = target.file, target.home.path
        label = (file.path.relative_to(home) if file.path.is_relative_to(home) else file.path).as_posix()
        return {
            "version": VERSION,
            "agent": target.row,
            "model": str(target.agent.model),
            "proposer": str(target.proposer.model),
            "kept": self.outcome == "kept",
            "outcome": self.outcome,
            "applied": self.applied,
            **{
                side: sorted(case.name for case in getattr(split, side))
                for side in ("training", "selection", "held_out", "repeats")
            },
            "more_cases_needed": split.more_needed,
            "candidates": [{"kind": each.kind, "passed": each.passed} for each in self.search.candidates],
            "winner": winner and winner.kind,
            "stopped": self.stopped,
            "before": decision and _figure(decision.before),
            "after": decision and _figure(decision.after),
            "test": decision and _test(decision),
            "guards": sum(map(len, target.guards.values())),
            "regressions": [{"agent": r, "case": c} for r, c in decision.regressions] if decision else [],
            "file": label,
            "diff": winner and file.diff(winner.text, label),
            "patch": self.patch and str(self.patch),
            "rows_to_record": list(target.rows) if self.patch else [],
            "usage": dump(Usage, self.usage),
            "seconds": round(self.seconds, 1),
        }


def improve(
    target: Target, budget: Budget, *, apply: bool, scratch: Path, notify: Callable[[str], None]
) -> Improvement:
    """Search, decide, and leave a patch if a candidate is kept. Journaled work is not done again."""
    if target.split.more_needed:
        return Improvement(target)
    home = target.home
    models = ModelPool(home.env, home.concurrency, notify)
    _preflight(target, budget, models)
    folder = RunFolder(home.state / "improve" / target.row / target.fingerprint())
    with _open_journal(folder, home.state) as step, asyncio.Runner() as loop:
        if executions := step.count(kinds.EXECUTION):
            notify(f"Going on from {folder.path}. Delete that folder to start over.")
        loop.run((step / keys.execution(executions + 1)).record(kinds.EXECUTION, True))
        evaluator = LiveEvaluator(target, budget, step, models, loop, scratch, notify)
        try:
            result = _search_and_decide(target, evaluator, step / "choice", loop)
        finally:
            loop.run(models.aclose())
        result = replace(result, usage=evaluator.usage, seconds=active_seconds(step))
        if result.outcome != "kept" or result.search.winner is None:
            return result
        text, patch = result.search.winner.text, folder.path / "instructions.patch"
        write_atomically(patch, target.file.patch(text, home.path, Secrets.of(home)))
        if apply and not target.file.write(text):
            raise FleetError(
                f"{target.file.path} was edited while the cases ran, so it is left as it is. "
                f"The proposal that was kept is in {patch}."
            )
        return replace(result, patch=patch, applied=apply)


def _search_and_decide(
    target: Target, evaluator: LiveEvaluator, choice: Step, loop: asyncio.Runner
) -> Improvement:
    split, current = target.split, target.file.text
    if (found := choice.read(CHOICE)) is None:
        evaluator.notify(
            f"Searching with {len(split.training)} training and {len(split.selection)} selection cases."
        )
        reserve = trials_to_decide(split.held_out, target.guards)
        found = search(current, split.training, split.selection, evaluator, reserve)
        if found.winner:
            loop.run(choice.record(CHOICE, found))
    if found.winner is None:
        return Improvement(target, found, stopped=found.stopped)
    evaluator.notify(
        f"Testing the best candidate and the current text on {len(split.held_out)} held-out cases."
    )
    try:
        decision = decide(current, found.winner.text, split.held_out, target.guards, evaluator)
    except BudgetSpent as spent:
        return Improvement(target, found, stopped=str(spent))
    return Improvement(target, found, decision, found.stopped)


def _preflight(target: Target, budget: Budget, models: ModelPool) -> None:
    """Raise `FleetError` for what would otherwise stop the work after money was spent."""
    if find_spec("gepa") is None:
        raise FleetError(f"fleet improve needs an extra: {install_command('improve')}")
    for spec in (*target.models, target.proposer.model.without_fallbacks):
        models.preflight(spec)
        if budget.usd is not None and not models.priced(spec):
            raise FleetError(
                f"The budget is in usd, but the price of {spec} is not known. "
                "Give the model a `price` in fleet.yaml, or set the budget in tokens."
            )
    if Secrets.of(target.home).spans(target.file.text):
        raise FleetError(
            f"{target.file.path} holds a key, which every candidate would copy. Move it to .env."
        )
    probe = "A text that the instructions do not hold yet."
    if probe not in target.file.agent_with(probe, target.agent, target.home).system_prompt:
        raise FleetError(
            f"Text at the end of {target.file.path} does not reach the model, so none can be added. "
            "The template extends another, or it is too long for a small model."
        )


@contextlib.contextmanager
def _open_journal(folder: RunFolder, state: Path) -> Iterator[Step]:
    make_state(state)
    with writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(folder.held())
        except RunBusyError:
            raise FleetError("Another process is making this improvement. Wait for it, or end it.") from None
        yield Step(stack.enter_context(contextlib.closing(Journal.open(folder.journal))))


def _figure(score: Score) -> Json:
    tally = score.tally
    return {
        "passed": tally.passes,
        "errored": score.errored,
        "of": tally.trials,
        "pass_rate": round(tally.rate, 4),
        "interval": [round(end, 4) for end in tally.interval],
        "tokens_per_case": round(score.tokens / tally.trials),
    }


def _test(decision: Decision) -> Json:
    return {
        "name": "exact one-sided McNemar test",
        "level": LEVEL,
        "p_value": decision.p_value,
        "won": list(decision.won),
        "lost": list(decision.lost),
    }

"""Running a comparison: trying each model once, and then the cases on one model after another."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from fleet.config.cases import Case
from fleet.evals.case_runner import CaseRunner, callable_agents, open_case_runner
from fleet.evals.comparison.choice import compare_row
from fleet.evals.comparison.plan import Candidate, Plan, RowPlan
from fleet.evals.comparison.results import CaseTrials, Comparison, LeftOut, Trial, total
from fleet.evals.trials.scoring import TrialResult
from fleet.loop.concurrency import run_concurrently
from fleet.models import ModelPool
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError, Stop
from fleet.types.messages import Prompt, Request, Usage

# Called with a model, a row, a case and its trials.
Watch = Callable[[str, str, str, CaseTrials], None]

_PROBE = Request("Answer in one word.", (Prompt("Are you there?"),))


class ComparisonRunner:
    """Runs a plan live, and reads and writes no recording. `spent` is the usage of what has finished."""

    def __init__(self, plan: Plan, trials: int, watch: Watch, notify: Callable[[str], None]) -> None:
        self._plan, self._trials, self._watch, self._notify = plan, trials, watch, notify
        self._done: dict[tuple[str, str, str], CaseTrials] = {}
        self.spent = Usage()
        # Keys are found through a home's models, and must be redacted whichever model's turn it is.
        home = plan.usual.home
        models = {f"model {number}": model for number, model in enumerate(plan.models)}
        self._reading = replace(plan.usual, home=replace(home, models={**home.models, **models}))

    async def check_models(self) -> None:
        """Raise `FleetError` if a model lacks a key or a price that it needs, or refuses a short request."""
        home, specs = self._reading.home, self._plan.models
        async with contextlib.aclosing(ModelPool(home.env, home.concurrency, self._notify)) as models:
            missing = []
            for spec in specs:
                try:
                    models.preflight(spec)
                except FleetError as error:
                    missing.append(str(error))
            if missing:
                raise FleetError("\n".join(dict.fromkeys(missing)))
            self._require_prices(models)
            # Only a provider knows its models' names. An embedded model's file was checked above.
            for spec in (each for each in specs if each.provider != "local"):
                try:
                    reply = await models.get(spec).complete(_PROBE)
                except Stop as stop:
                    raise FleetError(f"{Secrets.of(home).redact(stop.detail)}\nNo case was run.") from None
                self.spent += reply.usage

    async def run(self) -> Comparison:
        """Run every case on every model. The models take turns, so a server need not hold two at once."""
        plan, started = self._plan, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for candidate in plan.candidates:
            await self._run_on(candidate)
        names = [candidate.name for candidate in plan.candidates]
        rows, left_out = [], list(plan.left_out)
        for row in plan.rows:
            cases = {c.name: {name: self._done[name, row.row, c.name] for name in names} for c in row.cases}
            if unvaried := tuple(name for name, case in cases.items() if not _depends_on_model(case)):
                left_out.append(LeftOut(row.row, "the default model was never asked", unvaried))
            if varied := {name: case for name, case in cases.items() if _depends_on_model(case)}:
                rows.append(compare_row(row.row, varied))
        return Comparison(
            started,
            {candidate.name: str(candidate.spec) for candidate in plan.candidates},
            {judge: list(map(str, models)) for judge, models in plan.judges.items()},
            self._trials,
            tuple(rows),
            tuple(left_out),
            self.spent,
        )

    def _require_prices(self, models: ModelPool) -> None:
        """Refuse an unpriced model under a budget in dollars, which would limit only the other models."""
        for _, setup in self._plan.setups():
            agents = callable_agents(setup)
            if any(each.usd is not None for each in (setup.home.budget, *(agent.budget for agent in agents))):
                for model in (each for agent in agents for each in agent.models if not models.priced(each)):
                    raise FleetError(
                        f"The cases of {setup.agent.name} have a budget in usd, but the price of {model} is "
                        "not known. Give the model a `price` in fleet.yaml, or set the budget in tokens."
                    )

    async def _run_on(self, candidate: Candidate) -> None:
        jobs = [(row, case) for row in self._plan.rows for case in row.cases]
        waiting = iter(jobs)
        async with open_case_runner(self._reading, "live", self._trials, self._notify) as runner:

            async def worker() -> None:
                for row, case in waiting:
                    trials = (self._trial(runner, candidate, row, case) for _ in range(self._trials))
                    done = CaseTrials(tuple(await run_concurrently(trials)))
                    self._done[candidate.name, row.row, case.name] = done
                    self._watch(candidate.name, row.row, case.name, done)
                    # Yield to the event loop, so that Ctrl-C is noticed even if no trial waits for a model.
                    await asyncio.sleep(0)

            await run_concurrently(worker() for _ in range(min(len(jobs), self._reading.home.concurrency)))

    async def _trial(self, runner: CaseRunner, candidate: Candidate, row: RowPlan, case: Case) -> Trial:
        try:
            result, _ = await runner.live(row.setup(candidate.name, case))
        except FleetError as error:
            return Trial(TrialResult("errored", str(error)))
        self.spent += result.usage
        roles, varying = row.roles[candidate.name], row.varying
        own = [call for call in result.calls if not roles.is_judging(call.agent, call.key)]
        judging = [call for call in result.calls if roles.is_judging(call.agent, call.key)]
        return Trial(
            result,
            own=total(call.usage for call in own),
            judging=total(call.usage for call in judging),
            asked_candidate=any(call.agent in varying and call.model == str(candidate.spec) for call in own),
        )


def _depends_on_model(case: dict[str, CaseTrials]) -> bool:
    """Whether a case asked a compared model, or may have tried to and errored."""
    asked = any(trial.asked_candidate for each in case.values() for trial in each.trials)
    return asked or not all(each.answered for each in case.values())

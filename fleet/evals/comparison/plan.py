"""Planning a comparison: which cases depend on the default model, and which models they call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fleet.config import LoadResult, read_home
from fleet.config.cases import Case
from fleet.config.evals import EvalSuite
from fleet.evals.case_runner import callable_agents, load_error, require_grader, set_up_case
from fleet.evals.comparison.judges import Roles, assign_roles
from fleet.evals.comparison.results import LeftOut
from fleet.evals.suite import Suite
from fleet.evals.trials.runner import CaseSetup
from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec


@dataclass(frozen=True, slots=True)
class Candidate:
    """A model to compare: its name as it was typed, and the home in which it is the default."""

    name: str
    reading: LoadResult

    @property
    def spec(self) -> ModelSpec:
        return self.reading.home.models["default"].without_fallbacks


@dataclass(frozen=True, slots=True)
class RowPlan:
    """The cases of one row that are to be compared. `roles` has its agent's team on each candidate."""

    row: str
    agent: str
    cases: tuple[Case, ...]
    roles: Mapping[str, Roles]

    @property
    def varying(self) -> set[str]:
        """The agents whose work is done by another model on another candidate."""
        teams = [roles.work_models for roles in self.roles.values()]
        return {
            name for team in teams for name in team if any(each.get(name) != team[name] for each in teams)
        }

    def setup(self, candidate: str, case: Case) -> CaseSetup:
        return set_up_case(self.roles[candidate].home, self.agent, case)


@dataclass(frozen=True, slots=True)
class Plan:
    """What a comparison will run. `usual` is the home with its usual default model, which judges keep."""

    usual: LoadResult
    candidates: tuple[Candidate, ...]
    rows: tuple[RowPlan, ...]
    left_out: tuple[LeftOut, ...]

    def setups(self) -> Iterator[tuple[Roles, CaseSetup]]:
        """Yield each case on each candidate, as far as needed to know which agents it can call."""
        for row in self.rows:
            for roles in row.roles.values():
                agent = roles.home.agents[row.agent]
                yield from ((roles, CaseSetup(case, agent, roles.home)) for case in row.cases)

    @property
    def models(self) -> list[ModelSpec]:
        """Every model that the cases can call."""
        agents = (agent for _, setup in self.setups() for agent in callable_agents(setup))
        return _distinct(model for agent in agents for model in agent.models)

    @property
    def judges(self) -> dict[str, list[ModelSpec]]:
        """The models of each judge that the cases can call."""
        return {
            name: _distinct(models)
            for roles, setup in self.setups()
            for name, models in roles.judge_models(callable_agents(setup)).items()
        }


def plan_comparison(suite: Suite, models: Sequence[str]) -> Plan:
    """Plan to run the suite's selected cases on each model. Raises `FleetError` if that cannot work."""
    candidates = _read_candidates(suite.reading, models)
    rows, left_out = [], []
    for evals in suite.rows:
        chosen = suite.chosen(evals)
        if evals.has_adapter:
            left_out.append(LeftOut(evals.row, "an adapter scores it"))
        elif chosen or evals.errors:
            row = _plan_row(suite, evals, candidates)
            if reason := _why_not_compared(row, suite.reading.home.grader):
                left_out.append(LeftOut(evals.row, reason))
                continue
            rows += [row] if row.cases else []
            skipped = tuple(case.name for case in chosen if case.skip)
            scripted = tuple(case.name for case in chosen if case.script is not None and not case.skip)
            reasons = {"skipped": skipped, "scripted": scripted}
            left_out += [LeftOut(evals.row, reason, names) for reason, names in reasons.items() if names]
    if not rows:
        causes = "".join(f"\n  {each.agent}: {each.reason}" for each in left_out)
        raise FleetError(f"There is nothing to compare: no selected case uses the default model.{causes}")
    plan = Plan(suite.reading, candidates, tuple(rows), tuple(left_out))
    for _, setup in plan.setups():
        require_grader(setup, suite.reading)
    return plan


def _read_candidates(usual: LoadResult, models: Sequence[str]) -> tuple[Candidate, ...]:
    candidates: list[Candidate] = []
    for name in map(str.strip, models):
        if not name:
            raise FleetError('--compare needs a model: an alias, "provider:name" or "local".')
        try:
            candidate = Candidate(name, read_home(usual.home.path, usual.home.env, name))
        except FleetError as error:
            raise FleetError(f"--compare: {str(error).removeprefix('--model: ')}") from None
        if same := next((each for each in candidates if each.spec == candidate.spec), None):
            raise FleetError(f'--compare: "{same.name}" and "{name}" are the same model. Name another.')
        candidates.append(candidate)
    return tuple(candidates)


def _plan_row(suite: Suite, evals: EvalSuite, candidates: Sequence[Candidate]) -> RowPlan:
    errors = [suite.error_of(evals), *(load_error(each.reading, evals.agent) for each in candidates)]
    if error := next(filter(None, errors), None):
        raise FleetError(f"{error}\nMend this, or name the agents to compare and leave {evals.row} out.")
    roles = {
        each.name: assign_roles(evals.agent, each.reading.home, suite.reading.home) for each in candidates
    }
    cases = tuple(case for case in suite.chosen(evals) if case.script is None and not case.skip)
    return RowPlan(evals.row, evals.agent, cases, roles)


def _why_not_compared(row: RowPlan, grader: str) -> str | None:
    if row.agent == grader:
        return "it is the grader, which stays on one model"
    if row.varying:
        return None
    team = next(iter(row.roles.values())).work_models
    pinned = ", ".join(dict.fromkeys(str(model) for models in team.values() for model in models))
    return f"it is pinned to {pinned}" if pinned else "no model of this home does its work"


def _distinct(models: Iterable[ModelSpec]) -> list[ModelSpec]:
    found: list[ModelSpec] = []
    for model in models:
        if model.without_fallbacks not in found:
            found.append(model.without_fallbacks)
    return found

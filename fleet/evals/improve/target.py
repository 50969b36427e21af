"""What one improvement works on: an agent, its instructions, its cases, and the cases that guard it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet.config import LoadResult
from fleet.config.cases import Case
from fleet.config.evals import EvalSuite, read_evals
from fleet.evals.improve.instructions_file import InstructionsFile
from fleet.evals.improve.split import Split, measurable, split_cases
from fleet.evals.suite import agents_involved
from fleet.evals.trials.fingerprint import Fingerprints, models_of
from fleet.evals.trials.runner import CaseSetup
from fleet.parsing.names import fold
from fleet.prompts import render
from fleet.runtime.preflight import agent_named
from fleet.store.approvals import digest
from fleet.types.agent import SMALL_WINDOW, Agent
from fleet.types.errors import FleetError, LoadError
from fleet.types.home import HomeConfig
from fleet.types.messages import ModelSpec

# A case with this tag may not regress, however many others are won.
MUST_PASS = "must-pass"
LONGEST_TEXT = 20_000


@dataclass(frozen=True, slots=True)
class Target:
    """The agent to improve, and all that its improvement depends on.

    `guards` holds the cases that may not regress, by row. `rows` names the rows whose recordings a change of
    the instructions makes stale.
    """

    home: HomeConfig
    agent: Agent
    proposer: Agent
    file: InstructionsFile
    split: Split
    guards: Mapping[str, Sequence[Case]]
    rows: tuple[str, ...]

    @property
    def row(self) -> str:
        return self.agent.name

    def agent_of(self, row: str) -> str:
        """Return the agent that runs a row's cases."""
        return row if row in self.home.agents else self.home.root

    @property
    def fixed_text(self) -> str:
        """The instructions that come before the text that may change, as the model sees them."""
        return self.agent.instructions if self.file.is_template else ""

    @property
    def longest_text(self) -> int:
        """The most characters that a text may have. A small model is shown only so many."""
        model, current = self.agent.model, len(self.file.text)
        if model.small:
            return (model.context or SMALL_WINDOW) - (len(self.agent.instructions) - current) - 2
        return max(LONGEST_TEXT, 2 * current)

    @property
    def models(self) -> list[ModelSpec]:
        """The models that the cases can call."""
        involved = (
            agents_involved(self.home.agents[self.agent_of(row)], cases, self.home)
            for row, cases in self._cases().items()
        )
        return [model.without_fallbacks for agents in involved for agent in agents for model in agent.models]

    def fingerprint(self) -> str:
        """Return a hash of all that the results depend on, so that no outdated journal is resumed."""
        hashes, home, parts = Fingerprints(), self.home, []
        for row, cases in self._cases().items():
            agent = home.agents[self.agent_of(row)]
            involved = agents_involved(agent, cases, home)
            parts += [
                (row, case.name, hashes.of(CaseSetup(case, agent, home), involved), _checks(case, home.path))
                for case in cases
            ]
        return digest(parts, models_of([self.proposer]), repr(sorted(home.vars.items())))

    def _cases(self) -> dict[str, Sequence[Case]]:
        own = (*self.split.training, *self.split.selection, *self.split.held_out)
        return {**self.guards, self.row: (*own, *self.guards.get(self.row, ()))}


def load_target(
    loaded: LoadResult, agent: Agent, proposer: ModelSpec | None, added: Sequence[Case]
) -> Target:
    """Return the target for an agent. `added` are further cases, which yield to its own of the same name."""
    home = loaded.home
    rows = [each for each in read_evals(loaded) if _reaches(each, agent, home)]
    if errors := [error for each in rows for error in each.errors]:
        raise LoadError(errors)
    own = next(each.cases for each in rows if each.row == agent.name)
    names = {fold(case.name) for case in own}
    cases = measurable([*own, *(case for case in added if fold(case.name) not in names)])
    guards = {agent.name: [case for case in cases if MUST_PASS in map(fold, case.tags)]}
    guards |= {each.row: measurable(each.cases) for each in rows if each.row != agent.name}
    return Target(
        home,
        agent,
        Agent("proposer", agent.folder, "", render("improve/proposer"), proposer or agent.model),
        InstructionsFile.of(agent, home),
        split_cases(cases),
        {row: each for row, each in guards.items() if each},
        tuple(each.row for each in rows if measurable(each.cases)),
    )


def improvable_agent(loaded: LoadResult, name: str) -> Agent:
    """Return the agent of this name. Raises `FleetError` if it has no instructions that may change."""
    if loaded.errors:
        raise LoadError(loaded.problems)
    agent = agent_named(loaded.home, name)
    if agent.name == loaded.home.grader:
        raise FleetError(
            f"{agent.name} is the grader, which judges every proposal and so is never changed. "
            "`fleet calibrate` measures it."
        )
    if agent.remote:
        raise FleetError(f"{agent.name} is a remote agent. Improve it in the home that serves it.")
    if read_evals(loaded, [agent.name])[0].has_adapter:
        raise FleetError(
            f"{agent.name} is scored by its evals/adapter.yaml, whose cases cannot be run singly."
        )
    return agent


def _reaches(evals: EvalSuite, agent: Agent, home: HomeConfig) -> bool:
    """Return whether a row's cases can call the agent."""
    return not evals.has_adapter and evals.agent in home.agents and agent in home.team(evals.agent)


def _checks(case: Case, home: Path) -> str:
    return repr((case.expect, case.prefer)).replace(str(home), "")

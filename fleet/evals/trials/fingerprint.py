"""A recording's fingerprint: hashes of what people wrote and a model saw. A change makes it stale."""

import functools
from collections.abc import Iterable
from pathlib import Path

from fleet.evals.trials.runner import CaseSetup
from fleet.parsing.fingerprint import fixture_hashes, folder_hashes
from fleet.store.approvals import digest
from fleet.types.agent import Agent
from fleet.types.messages import ModelSpec


class Fingerprints:
    """Computes fingerprints, hashing each folder only once."""

    def __init__(self) -> None:
        self._folder = functools.cache(lambda folder: digest(folder_hashes(folder)))
        self._fixture = functools.cache(lambda folder: digest(fixture_hashes(folder)))

    def of(self, setup: CaseSetup, callable_agents: list[Agent]) -> dict[str, str]:
        """Return a short hash of each input, keyed by the name that a stale case reports."""
        case = setup.case
        sample = case.grade and (case.grade.output, list(case.grade.criteria.items()))
        # Only an agent's own tools read `vars` directly. Otherwise they are covered by the instructions.
        variables = setup.home.vars if any(agent.own_tools for agent in callable_agents) else {}
        hashes = {
            "input": digest(case.input, sample, case.stubs, case.approve),
            "files": self._fixture(case.files) if case.files else "none",
            "vars": digest(variables, case.vars),
        }
        if case.checkout and not case.files:
            hashes["files"] = case.checkout.commit
        for agent in callable_agents:
            hashes[f"agents/{agent.name}"] = digest(self._folder(agent.folder), agent.instructions)
            hashes |= models_of([agent])
        return hashes


def models_of(agents: Iterable[Agent]) -> dict[str, str]:
    """Return a description of each agent's models."""
    return {f"model of {agent.name}": ", ".join(map(_model, agent.models)) for agent in agents}


def _model(spec: ModelSpec) -> str:
    """Describe a model in a way that does not depend on its URL or the folder of its file."""
    name = f"local:{Path(spec.name).name}" if spec.name.lower().endswith(".gguf") else str(spec)
    if spec.small != spec.settings.get("small", name == "local"):
        name += " (small)" if spec.small else " (not small)"
    return f"{name} {digest(spec.settings)}" if spec.settings else name

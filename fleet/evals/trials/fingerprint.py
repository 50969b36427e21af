"""What a recording depends on: the things that people wrote and that a model was shown."""

import functools
from collections.abc import Iterable
from pathlib import Path

from fleet.evals.trials.runner import CaseSetup
from fleet.parsing.fingerprint import fixture_hashes, folder_hashes
from fleet.store.approvals import digest
from fleet.types.agent import Agent
from fleet.types.messages import ModelSpec


class Fingerprints:
    """Reads each folder once."""

    def __init__(self) -> None:
        self._folder = functools.cache(lambda folder: digest(folder_hashes(folder)))
        self._fixture = functools.cache(lambda folder: digest(fixture_hashes(folder)))

    def of(self, setting: CaseSetup, cast: list[Agent]) -> dict[str, str]:
        """A short hash for each thing, under the name by which a stale case reports it."""
        case = setting.case
        sample = case.grade and (case.grade.output, list(case.grade.criteria.items()))
        # Other agents see `vars` only through their instructions.
        variables = setting.home.vars if any(agent.own_tools for agent in cast) else {}
        prints = {
            "input": digest(case.input, sample, case.stubs, case.approve),
            "files": self._fixture(case.files) if case.files else "none",
            "vars": digest(variables, case.vars),
        }
        for agent in cast:
            prints[f"agents/{agent.name}"] = digest(self._folder(agent.folder), agent.instructions)
            prints |= models_of([agent])
        return prints


def models_of(agents: Iterable[Agent]) -> dict[str, str]:
    return {f"model of {agent.name}": ", ".join(map(_model, agent.models)) for agent in agents}


def _model(spec: ModelSpec) -> str:
    """The same wherever the model is served from or its file is kept."""
    name = f"local:{Path(spec.name).name}" if spec.name.lower().endswith(".gguf") else str(spec)
    if spec.small != spec.settings.get("small", name == "local"):
        name += " (small)" if spec.small else " (not small)"
    return f"{name} {digest(spec.settings)}" if spec.settings else name

"""What a worker must have in common with the starting command before it takes any of its work."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet.parsing.fingerprint import fixture_hashes, folder_hashes, is_schedule
from fleet.parsing.names import fold
from fleet.types.home import HomeConfig

MOST_NAMED = 20


@dataclass(frozen=True, slots=True)
class WorkerRequirements:
    """What a worker must match.

    `model` replaces the default model. `marks` has a hash or a value for everything that must be equal.
    """

    model: str | None
    scoring: bool
    marks: Mapping[str, str]


def requirements_of(home: HomeConfig, model: str | None, scoring: bool) -> WorkerRequirements:
    models = {f"the model of {agent.name}": str(agent.model) for agent in home.agents.values()}
    return WorkerRequirements(model, scoring, files_in(home.path, scoring) | models)


def files_in(home: Path, scoring: bool) -> dict[str, str]:
    """Cases and fixtures count only when they are run. Recordings stay with the starting command."""
    files = {
        f"agents/{path}": digest
        for path, digest in folder_hashes(home / "agents").items()
        if [fold(name) for name in path.split("/")[1:2]] != ["evals"]
        and not is_schedule(path.partition("/")[2])
    }
    for evals in (home / "agents").glob("*/*") if scoring else ():
        if fold(evals.name) == "evals" and evals.is_dir():
            files |= {
                f"{evals.relative_to(home)}/{path}": digest
                for path, digest in fixture_hashes(evals).items()
                if not path.startswith("recordings/")
            }
    return files


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    names = sorted({name for name, _ in ours.items() ^ theirs.items()})
    more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
    return ", ".join(names[:MOST_NAMED]) + more

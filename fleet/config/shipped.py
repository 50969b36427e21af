"""The agents and evals that ship with Fleet."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from fleet.parsing.fingerprint import is_junk
from fleet.parsing.layout import defines_agent, names_in
from fleet.parsing.names import match, unknown
from fleet.types.errors import FleetError

ROOT, GRADER = "orchestrator", "eval-grader"
_PACKAGE = Path(__file__).parent.parent


def starter() -> Path:
    """Return the folder of the shipped files: the wheel's copy, or else the checkout."""
    return _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent


def agent_names() -> list[str]:
    return sorted(path.name for path in names_in(starter() / "agents").values() if defines_agent(path))


def files_under(folder: str) -> dict[Path, bytes]:
    """Return the content of each shipped file in a folder, by its path in a home."""
    files = (
        path.relative_to(starter()) for path in sorted((starter() / folder).rglob("*")) if path.is_file()
    )
    return {file: (starter() / file).read_bytes() for file in files if not any(map(is_junk, file.parts))}


def with_subagents(typed: Iterable[str]) -> list[str]:
    """Return the named agents, each after the subagents that it needs. The root needs none."""
    known, found = agent_names(), []
    for each in typed:
        if (name := match(each, known)) is None:
            raise FleetError(unknown("shipped agent", each, known))
        settings = yaml.safe_load((starter() / "agents" / name / "agent.yaml").read_bytes())
        found += [*with_subagents(() if name == ROOT else settings.get("subagents", ())), name]
    return list(dict.fromkeys(found))

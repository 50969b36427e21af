"""Warning of files that were put where Fleet does not look."""

import re
from collections.abc import Mapping
from pathlib import Path

from fleet.parsing.layout import DEFINING_FILES, is_folder, names_in
from fleet.parsing.source import SourceFile

_SETTINGS = dict.fromkeys(("fleet.yaml", "rules.yaml"), "move it into agents/")
_KEYS = {".env": "move it up, beside agents/"}
_IN_AGENTS = _KEYS | dict.fromkeys(DEFINING_FILES, "move it into an agent's folder")
_IN_AN_AGENT = {
    **_KEYS,
    **_SETTINGS,
    **dict.fromkeys(("adapter.yaml", "cases.yaml", "eval.yaml", "evals.yaml"), "move it into evals/"),
    **dict.fromkeys(("tool.py", "tools.py"), "move it into tools/"),
    "tools.yaml": 'grant tools in "policy.yaml"',
    **dict.fromkeys(
        ("schedule.md", "schedule.yaml", "schedules.yaml"), "a schedule is a file schedules/NAME.md"
    ),
    "skill.md": "move it to skills/<skill>/SKILL.md",
}
_IN_TOOLS = dict.fromkeys(DEFINING_FILES, "move it up, into the agent's folder")


def warn_of_misplaced(top: SourceFile, folders: Mapping[str, SourceFile]) -> None:
    """Record a warning for each misplaced file. `top` is the `agents/` folder."""
    here = names_in(top.path)
    # A home may be a repository with a rules.yaml of its own.
    beside = {} if "fleet.yaml" in here else {"fleet.yaml": _SETTINGS["fleet.yaml"]}
    _warn(top, top.home, beside | {".env.txt": 'name it ".env"'})
    # Files such as README.md and NOTES.md are in capitals, and are not meant as agents.
    lone = [name for name, path in here.items() if re.fullmatch(r"(?!readme)[a-z].*\.md", path.name)]
    _warn(top, top.path, dict.fromkeys(lone, "make it a folder, with `fleet import`") | _IN_AGENTS)
    for folder in folders.values():
        inside = names_in(folder.path)
        # A folder that only holds an adapter is another tool's project.
        if not inside.keys().isdisjoint(DEFINING_FILES):
            _warn(folder, folder.path, _IN_AN_AGENT)
            if "tools" in inside:
                _warn(folder, inside["tools"], _IN_TOOLS)


def _warn(source: SourceFile, folder: Path, advice: Mapping[str, str]) -> None:
    for name, path in names_in(folder).items():
        if name in advice and not is_folder(path):
            source.at(path).warn(1, f"Fleet does not read this; {advice[name]}")

"""Building the files for `fleet init` and `fleet new`. The commands write them."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.config.home import LoadResult
from fleet.config.schemas import schema_files, with_schema_comment
from fleet.config.subagents import with_subagent
from fleet.parsing.find_home import home_in
from fleet.parsing.fingerprint import is_junk
from fleet.parsing.layout import is_folder, names_in, standard_name
from fleet.parsing.names import match, quote, unknown
from fleet.parsing.source import Invalid, SourceFile
from fleet.tools.built_in import ORCHESTRATOR_TOOLS
from fleet.types.errors import FleetError, LoadError

_PACKAGE = Path(__file__).parent.parent
_TEMPLATES = Path(__file__).with_name("templates")
_IGNORED = b".env\n__pycache__/\n/scorecard.json\n/scorecard.new.json\n"
BASELINE = "evals/baseline.json"
WORKFLOW = ".github/workflows/scorecard.yml"


@dataclass(frozen=True, slots=True)
class Scaffold:
    """The files to write, in order. `parent` is the agent that gains the new one as a subagent."""

    home: Path
    files: dict[Path, bytes]
    parent: str | None = None


def new_home(folder: Path, ci_installs: str | None = None) -> Scaffold:
    """Return the shipped agents that the home does not have yet.

    With `ci_installs`, a pip requirement for Fleet, a CI workflow that installs it is added.
    """
    home = home_in(folder) or (folder / ".fleet" if _has_other_uses(folder) else folder)
    # An existing folder gets no new files: a restored policy.yaml would grant tools that its owner removed.
    present = names_in(home / "agents").keys() - {".schemas"}
    wanted = [file for file in _shipped("agents") if standard_name(Path(file.parts[1])) not in present]
    # The fleet-wide cases and the baseline describe the shipped team, and no other.
    if not present:
        wanted += _shipped("evals")
    # The copies must be exact, or their recordings would be stale.
    files = {home / file: (_starter() / file).read_bytes() for file in wanted}
    files |= {home / "agents" / file: content for file, content in schema_files().items()}
    files |= {home / "state" / ".gitignore": b"*\n!.gitignore\n", home / ".gitignore": _IGNORED}
    if ci_installs:
        files[folder / WORKFLOW] = _workflow(ci_installs, home.relative_to(folder) / BASELINE)
    return Scaffold(home, {path: content for path, content in files.items() if not os.path.lexists(path)})


def _starter() -> Path:
    """Return the folder of the shipped files: the wheel's copy, or else the checkout."""
    return _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent


def _shipped(top: str) -> Iterator[Path]:
    for path in sorted((_starter() / top).rglob("*")):
        file = path.relative_to(_starter())
        if path.is_file() and not any(map(is_junk, file.parts)):
            yield file


def _workflow(requirement: str, baseline: Path) -> bytes:
    example = (_starter() / "examples" / "ci" / "scorecard.yml").read_text("utf-8")
    installing = example.replace("-r requirements.txt", shlex.quote(requirement))
    return installing.replace(BASELINE, baseline.as_posix()).encode()


def _has_other_uses(folder: Path) -> bool:
    """Return whether the project already uses `agents/`, `evals/` or `state/` for something else.

    A home there would put those folders out of reach of every tool.
    """
    ours = {"agents": {".schemas"}, "evals": set(), "state": {".gitignore", "parked.json", "runs"}}
    return any(
        names_in(folder / name).keys() - held if is_folder(folder / name) else os.path.lexists(folder / name)
        for name, held in ours.items()
    )


def new_agent(loaded: LoadResult, name: str, parent: str | None) -> Scaffold:
    """Return a new agent's folder, fresh schemas, and the parent's agent.yaml with the new name in it."""
    import jinja2

    home, agents = loaded.home, loaded.home.path / "agents"
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", name):
        raise FleetError(
            f'{quote(name)} cannot name an agent; use letters, digits and "-", as in release-notes.'
        )
    if match(name, names_in(agents)):
        raise FleetError(f"agents/{name} already exists; choose another name.")
    if match(name, [home.root, home.grader]):
        raise FleetError(f"{quote(name)} names the root or the grader; `fleet init` adds those.")
    parent = choose_parent(loaded, parent)
    files = {agents / file: content for file, content in schema_files().items()}
    for template in sorted(_TEMPLATES.rglob("*.j2")):
        file = name / template.relative_to(_TEMPLATES).with_suffix("")
        text = jinja2.Template(template.read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True)
        content = text.render(name=name, graded=home.grader in loaded.names).encode()
        files[agents / file] = with_schema_comment(file, content)
    if parent:
        folder = home.agents[parent].folder if parent in home.agents else agents / parent
        source = SourceFile(names_in(folder).get("agent.yaml", folder / "agent.yaml"), home.path, folder, [])
        try:
            files[source.path] = with_subagent(source, name)
        except Invalid:
            raise LoadError(source.errors) from None
    return Scaffold(home.path, files, parent)


def choose_parent(loaded: LoadResult, asked: str | None) -> str | None:
    """Return the agent that `--parent` names, if it can take a subagent. The default is the root."""
    home, agents = loaded.home, [*loaded.home.agents, *loaded.broken]
    if asked is None:
        return home.root if home.root in agents else None
    if (parent := match(asked, agents)) is None:
        raise FleetError(f"--parent: {unknown('agent', asked, agents)}")
    if parent == home.grader:
        raise FleetError("--parent: the grader may have no subagents; choose an orchestrator.")
    if parent in home.agents and home.agents[parent].grants.keys() - ORCHESTRATOR_TOOLS:
        raise FleetError(
            f"--parent: {quote(parent)} has tools, and an agent with subagents only plans and delegates; "
            "choose an orchestrator."
        )
    return parent

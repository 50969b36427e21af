"""Building the files for `fleet new`. The command writes them."""

import re
from dataclasses import dataclass
from pathlib import Path

from fleet.config.home import LoadResult
from fleet.config.presets import Preset
from fleet.config.schemas import schema_files, with_schema_comment
from fleet.config.subagents import edited_parent
from fleet.parsing.layout import names_in
from fleet.parsing.names import match, quote, unknown
from fleet.tools.built_in import ORCHESTRATOR_TOOLS
from fleet.types.errors import FleetError

_TEMPLATES = Path(__file__).with_name("templates")
_PROGRAM_TEMPLATES = Path(__file__).with_name("program_templates")


@dataclass(frozen=True, slots=True)
class Scaffold:
    """The files to write, in order. `parent` is the agent that gains the new one as a subagent."""

    home: Path
    files: dict[Path, bytes]
    parent: str | None = None


def require_valid_name(name: str) -> None:
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", name):
        raise FleetError(
            f'{quote(name)} cannot name an agent; use letters, digits and "-", as in release-notes.'
        )


def new_agent(loaded: LoadResult, name: str, parent: str | None, preset: Preset | None = None) -> Scaffold:
    """Return a new agent's folder, fresh schemas, and the parent's agent.yaml with the new name in it."""
    import jinja2

    home, agents = loaded.home, loaded.home.path / "agents"
    require_valid_name(name)
    if match(name, names_in(agents)):
        raise FleetError(f"agents/{name} already exists; choose another name.")
    if match(name, [home.root, home.grader]):
        raise FleetError(f"{quote(name)} names the root or the grader; `fleet init` adds those.")
    parent = choose_parent(loaded, parent)
    files = {agents / file: content for file, content in schema_files().items()}
    templates = _PROGRAM_TEMPLATES if preset else _TEMPLATES
    for template in sorted(templates.rglob("*.j2")):
        file = name / template.relative_to(templates).with_suffix("")
        text = jinja2.Template(template.read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True)
        content = text.render(name=name, graded=home.grader in loaded.names, preset=preset).encode()
        files[agents / file] = with_schema_comment(file, content)
    if parent:
        files |= edited_parent(home.path, loaded.folders[parent], add=[name])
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
    if parent in home.agents and home.agents[parent].program:
        raise FleetError(
            f"--parent: {quote(parent)} is a program, and cannot delegate; choose an orchestrator."
        )
    if parent in home.agents and home.agents[parent].grants.keys() - ORCHESTRATOR_TOOLS:
        raise FleetError(
            f"--parent: {quote(parent)} has tools, and an agent with subagents only plans and delegates; "
            "choose an orchestrator."
        )
    return parent

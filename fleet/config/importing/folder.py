"""Converting one Claude Code subagent into an agent folder."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from fleet.config.importing.front_matter import Subagent
from fleet.config.importing.tools import grants_of
from fleet.config.schemas import with_schema_comment
from fleet.parsing.names import fold, match, nearest, quote
from fleet.parsing.parsers import TRIMMED, integer
from fleet.types.agent import Grant
from fleet.types.messages import Json, ModelSpec

_IMPORTED_KEYS = {
    "name",
    "description",
    "model",
    "maxturns",
    "tools",
    "disallowedtools",
    "permissionmode",
    "hooks",
}


@dataclass(frozen=True, slots=True)
class Folder:
    """The agent folder that a subagent becomes.

    `files` are relative to `agents/`. `notes` say how the agent differs from its source.
    """

    name: str
    source: str
    model: str
    tools: tuple[str, ...]
    notes: tuple[str, ...]
    files: dict[Path, bytes]


def convert(subagent: Subagent, aliases: Mapping[str, ModelSpec]) -> Folder:
    source = subagent.source
    given = {key: node for key, node in subagent.settings.items() if not node.is_null}
    if not subagent.prompt.strip():
        raise source.error(1, "there is no prompt after the front matter; write one")
    if "description" not in given:
        raise source.error(1, 'add a "description"; a parent routes work by it')
    notes = [f"Line {problem.line}: {problem.message}." for problem in source.problems]
    name = _name(TRIMMED.read(given["name"]) if "name" in given else source.path.stem, subagent, notes)
    model = _model(TRIMMED.read(given["model"]) if "model" in given else "inherit", aliases, notes)
    agent: Json = {"description": TRIMMED.read(given["description"]), "model": model}
    if "maxturns" in given:
        agent["limits"] = {"turns": integer(1).read(given["maxturns"])}
    for key in [key for key in given if key not in _IMPORTED_KEYS]:
        typed = quote(str((given[key].key or given[key]).value))
        if key != "allowedtools" and nearest(key, ["disallowedtools"], cutoff=0.8):
            raise given[key].error(f'unknown key {typed}; did you mean "disallowedTools"?')
        notes.append(f"Left out the setting {typed}.")
    tool_notes: list[str] = []
    grants = grants_of(given, tool_notes)
    policy = {"tools": {tool: _as_setting(grant) for tool, grant in grants.items()}}
    # The policy comes first and the prompt last, so a half-written folder does not load.
    texts = {
        "policy.yaml": _commented(["What is not named here is denied.", *tool_notes], policy),
        "agent.yaml": _commented([f"Imported from {source.path.name}.", *notes], agent),
        "instructions.md": subagent.prompt,
    }
    files = {
        Path(name, file): with_schema_comment(Path(name, file), text.encode()) for file, text in texts.items()
    }
    return Folder(name, source.label, model, tuple(grants), (*notes, *tool_notes), files)


def _name(given: str, subagent: Subagent, notes: list[str]) -> str:
    name = re.sub(r"[^\w-]+", "-", fold(given)).strip("-_")[:64]
    if not name:
        raise subagent.source.error(1, f'{quote(given)} cannot name an agent; use letters, digits and "-"')
    if name != given:
        notes.append(f"Renamed from {quote(given)}.")
    return name


def _model(given: str, aliases: Mapping[str, ModelSpec], notes: list[str]) -> str:
    if fold(given) == "inherit":
        return "default"
    if alias := match(given, aliases) or next((key for key in aliases if aliases[key].name == given), None):
        return alias
    if re.fullmatch(r"claude-[a-z0-9.-]+", given):
        notes.append(f"The model {quote(given)} needs ANTHROPIC_API_KEY.")
        return f"anthropic:{given}"
    notes.append(f"It uses the default model: agents/fleet.yaml has no alias {quote(given)}.")
    return "default"


def _as_setting(grant: Grant) -> str | Json:
    return {"mode": grant.mode, "hosts": list(grant.hosts)} if grant.hosts else grant.mode


def _commented(notes: list[str], fields: Json) -> str:
    """Return YAML with the notes as comments. Notes quote the source, so their line breaks are removed."""
    printable = ("".join(filter(str.isprintable, " ".join(note.split()))) for note in notes)
    comments = "".join(f"# {line}\n" for note in printable for line in textwrap.wrap(note, 108))
    return comments + yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=100)

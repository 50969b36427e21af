"""Loading an agent's prompt: `instructions.md`, or `instructions.md.j2` rendered in a sandbox."""

import contextlib
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fleet.parsing.front_matter import FRONT_MATTER
from fleet.parsing.layout import Files, find_files
from fleet.parsing.names import quote, unknown
from fleet.parsing.source import MAX_BYTES, Invalid, SourceFile
from fleet.types.agent import Agent
from fleet.types.errors import LoadError
from fleet.types.home import HomeConfig


def read_instructions(folder: SourceFile, files: Files, variables: Mapping[str, Any]) -> str:
    literal, template = files.get("instructions.md"), files.get("instructions.md.j2")
    if literal and template:
        raise template.error(1, f"{quote(literal.path.name)} is here too; keep one of the two")
    if (source := literal or template) is None:
        raise folder.at(folder.path / "instructions.md").error(
            1, 'this file is missing; write it, or start the folder\'s name with "_" to have it ignored'
        )
    text = _render(source, variables) if template else source.read_text()
    if not text.strip():
        raise source.error(1, "the instructions are empty; say what the agent should do")
    front = FRONT_MATTER.match(text)
    if front and re.search(r"^(tools|model|description):", front[0], re.MULTILINE):
        source.warn(1, "front matter is only text here; put settings in agent.yaml and tools in policy.yaml")
    return text.strip()


def rerender_instructions(agent: Agent, home: HomeConfig) -> Agent:
    """Return the agent with its template rendered from this home's `vars`, or raise `LoadError`."""
    if agent.remote:
        return agent
    with _reading(agent, home) as (folder, files):
        return replace(agent, instructions=read_instructions(folder, files, home.vars))


def rendered_from(template: str, agent: Agent, home: HomeConfig) -> str:
    """Return the instructions that the agent would have if its instructions.md.j2 held this text."""
    with _reading(agent, home) as (_, files):
        return _render(files["instructions.md.j2"], home.vars, template).strip()


def instruction_files(agent: Agent, home: HomeConfig) -> list[Path]:
    """Return the files that an agent's instructions are made from: its own, then those that it includes."""
    if agent.remote:
        return []
    with _reading(agent, home) as (folder, files):
        read_instructions(folder, files, home.vars)
        return list(dict.fromkeys([*(each.path for each in files.values()), *sorted(folder.opened)]))


def description_from(instructions: str) -> str:
    """Return the description of an agent whose agent.yaml gives none."""
    return instructions.partition("\n")[0].strip("# \t")[:200]


@contextlib.contextmanager
def _reading(agent: Agent, home: HomeConfig) -> Iterator[tuple[SourceFile, Files]]:
    """Yield a loaded agent's folder and instructions file. A problem in the block raises `LoadError`."""
    folder = SourceFile(agent.folder, home.path, agent.folder, [])
    try:
        yield folder, find_files(folder, ("instructions.md", "instructions.md.j2"))
    except Invalid:
        raise LoadError(folder.errors) from None


def _render(source: SourceFile, variables: Mapping[str, Any], text: str | None = None) -> str:
    """Fill in a template. `text`, if it is given, stands in for the content of its file."""
    import jinja2
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    opened: dict[str, SourceFile] = {}

    def load(name: str) -> tuple[str, str, None] | None:
        """An include is looked for in the agent's folder, then in `agents/`, and cannot leave them."""
        for folder in (source.base, source.base.parent):
            path = folder.joinpath(*jinja2.loaders.split_template_path(name))
            if os.path.isfile(path):
                opened[str(path)] = source.at(path)
                given = text if path == source.path else None
                return given or opened[str(path)].read_text(), str(path), None
        return None

    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.FunctionLoader(load), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    pieces, size = [], 0
    try:
        for piece in environment.get_template(source.path.name).generate({"vars": variables, **variables}):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_BYTES:
                raise source.error(1, f"filled in, this passes the limit of {MAX_BYTES:,} characters")
    except Invalid:
        raise
    except Exception as error:  # A template's expressions can raise anything.
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in opened]
        place, line = (opened[frames[-1].filename], frames[-1].lineno) if frames else (source, 1)
        raise place.error(line or 1, _explain(error, variables)) from error
    return "".join(pieces)


def _explain(error: Exception, variables: Mapping[str, Any]) -> str:
    import jinja2

    if isinstance(error, jinja2.TemplateNotFound):
        return f"no file {quote(str(error.name))} to include, in this folder or in agents/"
    if isinstance(error, jinja2.UndefinedError) and (
        found := re.fullmatch("'(.*)' is undefined", str(error))
    ):
        return f"{unknown('variable', found[1], variables)} (variables come from vars in fleet.yaml)"
    return f"the template cannot be filled in: {error}"

"""The `load_skill` tool, which reads a skill's instructions or another of its files."""

import re
from pathlib import Path
from urllib.parse import quote

from fleet.tools.built_in.definition import BuiltInTool
from fleet.tools.built_in.files import file_not_found
from fleet.tools.context import BuiltInContext, ToolRefused
from fleet.tools.decoding import read_text
from fleet.types.agent import Skill
from fleet.types.errors import ToolError


@BuiltInTool(effect="read", exposes_private_data=False)
def load_skill(ctx: BuiltInContext, name: str, file: str = "") -> str:
    """Load the instructions of a skill. Do so before work that the skill covers.

    Args:
        name: The skill's name.
        file: Another file of that skill, to read instead of its instructions.
    """
    skills = {skill.name.lower(): skill for skill in ctx.agent.skills}
    if (skill := skills.get(name.strip().lower())) is None:
        raise ToolError(f'There is no skill "{name}". The skills are: {", ".join(skills)}.')
    folder = skill.folder.resolve()
    entries = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    names = sorted(entry for entry in entries if _is_inside(folder, entry))
    if file:
        if not _is_inside(folder, file):
            raise ToolRefused(f'"{file}" is hidden, or outside the folder of the skill "{skill.name}".')
        if not (folder / file).exists():
            raise file_not_found(file, names)
        return read_text(folder / file, file).text
    main = next((path.name for path in folder.iterdir() if path.name.lower() == "skill.md"), "SKILL.md")
    others = ", ".join([other for other in names if other != main][:100])
    notes = f"\n\nOther files of this skill: {others}" if others else ""
    if others and "bash" in ctx.agent.grants:
        notes += f'\nIn bash they are under "${folder_variable(skill)}/", read-only. Run a script from there.'
    return read_text(folder / main, main).text + notes


def folder_variable(skill: Skill) -> str:
    """Return the environment variable that holds a skill's folder. Unlike a path, it is portable."""
    return "SKILL_" + re.sub(r"[^A-Z0-9]", "_", quote(skill.name).upper())


def _is_inside(folder: Path, name: str) -> bool:
    """Return whether a file is inside the folder and not hidden. A hidden one may be `.env`."""
    path = (folder / name).resolve()
    return path.is_relative_to(folder) and not any(part[0] == "." for part in path.relative_to(folder).parts)

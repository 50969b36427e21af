"""Loading `skills/<skill>/SKILL.md`, in the Agent Skills format."""

import contextlib

from fleet.parsing.front_matter import FRONT_MATTER, read_front_matter
from fleet.parsing.layout import find_files, is_folder
from fleet.parsing.names import match, nearest, quote
from fleet.parsing.parsers import TRIMMED, entries
from fleet.parsing.source import Invalid, SourceFile
from fleet.types.agent import Skill


def read_skills(folder: SourceFile) -> tuple[Skill, ...]:
    skills = []
    for path in folder.entries():
        if is_folder(path):
            with contextlib.suppress(Invalid):
                skills.append(_read_skill(folder.at(path)))
        elif path.suffix.lower() == ".md" and path.stem.lower() != "readme":
            folder.at(path).warn(1, "Fleet does not read this; move it to skills/<skill>/SKILL.md")
    return tuple(skills)


def _read_skill(folder: SourceFile) -> Skill:
    if (source := find_files(folder, ["skill.md"]).get("skill.md")) is None:
        raise folder.error(1, 'add a SKILL.md, or start the folder\'s name with "_" to have it ignored')
    if (front := FRONT_MATTER.match(source.read_text())) is None:
        raise source.error(1, 'start the file with a "name" and a "description" between two "---" lines')
    # Skills are shared between products, each of which adds keys of its own. Those are let through.
    fields = {key.lower(): value for key, value in entries(read_front_matter(source, front[0]))}
    name = folder.path.name
    if "name" in fields and not match(TRIMMED.read(fields["name"]), [name]):
        fields["name"].warn(f"the skill is named after its folder, {quote(name)}; make the two agree")
    if "description" not in fields:
        if typed := nearest("description", fields):
            raise fields[typed].error(f'unknown key {quote(typed)}; did you mean "description"?')
        raise source.error(1, 'add a "description", which tells the agent when to load the skill')
    return Skill(name, TRIMMED.read(fields["description"]), folder.path)

"""Loading `agents/NAME/schedules/*.md`.

Schedules are read apart from their agents, so that a mistake in one stops no other schedule and no other run.
"""

import contextlib
import difflib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.config.home import AGENT_NAME
from fleet.config.settings import BUDGET
from fleet.parsing.cron import CRON, TIMEZONE
from fleet.parsing.fingerprint import is_junk
from fleet.parsing.front_matter import FRONT_MATTER, read_front_matter
from fleet.parsing.layout import find_files, is_folder
from fleet.parsing.names import fold, match, quote
from fleet.parsing.parsers import BOOLEAN, TRIMMED, entries, names_of, record
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.errors import FleetError, Problem
from fleet.types.schedule import Schedule


@dataclass(frozen=True, slots=True)
class ScheduleFile:
    """A schedule's file, as far as it could be read. `schedule` is None if the file has an error.

    `label` is its path from the home, and `lines` has the line of each key, and of the goal under "goal".
    """

    name: str
    label: str
    schedule: Schedule | None
    problems: tuple[Problem, ...]
    lines: dict[str, int]


@dataclass(frozen=True, slots=True)
class Schedules:
    """The schedule files of a home. `folder_problems` are those that belong to none of the files."""

    files: tuple[ScheduleFile, ...]
    folder_problems: tuple[Problem, ...]

    @property
    def valid(self) -> list[Schedule]:
        return [file.schedule for file in self.files if file.schedule]

    def of(self, agent: str) -> list[Schedule]:
        return [schedule for schedule in self.valid if schedule.agent == agent]

    def named(self, typed: str) -> ScheduleFile:
        """Return the schedule `AGENT/NAME`. `NAME` alone will do if no other agent has one of that name."""
        wanted = fold(typed).removesuffix(".md").replace("/schedules/", "/").removeprefix("agents/")
        found = [file for file in self.files if wanted in (fold(file.name), fold(file.name).split("/")[1])]
        if len(found) == 1:
            return found[0]
        if found:
            raise FleetError(f"{quote(typed)} fits {' and '.join(file.name for file in found)}. Name one.")
        near = difflib.get_close_matches(wanted[:200], [file.name for file in self.files], n=1, cutoff=0.4)
        ending = f"; did you mean {quote(near[0])}?" if near else "."
        raise FleetError(f"There is no schedule {quote(typed)}{ending} `fleet schedule list` names them.")


def _printable(text: str, node: YamlNode) -> str:
    if not text.isprintable():
        raise node.expected("one line, with no control characters")
    return text


_SETTINGS = record(
    {
        "cron": CRON,
        "timezone": TIMEZONE,
        "workspace": TRIMMED.then(_printable),
        "branch": TRIMMED.then(_printable),
        "budget": BUDGET,
        "approve": names_of(TRIMMED),
        "apply": BOOLEAN,
    },
    required=("cron",),
)


def read_schedules(home: Path, agents: Collection[str] | None = None) -> Schedules:
    """Read the schedules of these agents, by default of all. No other file of an agent is read."""
    top = SourceFile(home / "agents", home, home / "agents", [])
    files: list[ScheduleFile] = []
    for path in top.entries():
        agent = path.name.strip()
        if (agents is None or agent in agents) and is_folder(path):
            folder = find_files(top.at(path), ["schedules"]).get("schedules")
            files += _read_folder(agent, folder) if folder else ()
    return Schedules(tuple(files), tuple(top.problems))


def workspace_of(schedule: Schedule, home: Path) -> Path:
    """Return a schedule's workspace. A relative path starts at the project, or at a home that has none."""
    project = home.parent if home.name == ".fleet" else home
    return Path(os.path.realpath(project / os.path.expanduser(schedule.workspace)))


def _read_folder(agent: str, folder: SourceFile) -> Iterator[ScheduleFile]:
    stems: list[str] = []
    for path in folder.entries():
        stem = path.stem.strip()
        if is_junk(path.name) or fold(stem) == "readme":
            continue
        if fold(path.suffix) != ".md":
            folder.at(path).warn(1, "Fleet does not read this; a schedule is a file schedules/NAME.md")
        elif duplicate := match(stem, stems):
            folder.at(path).error(1, f"the schedule {quote(duplicate)} has the same name; rename one")
        elif not AGENT_NAME.fullmatch(stem):
            folder.at(path).error(1, 'rename this file, with only letters, digits, "-", "_" and "."')
        else:
            stems.append(stem)
            source, name = SourceFile(path, folder.home, folder.base, []), f"{agent}/{stem}"
            schedule, lines = None, dict[str, int]()
            with contextlib.suppress(Invalid):
                schedule = _read_file(name, agent, source, lines)
            problems = tuple(sorted(source.problems, key=lambda problem: problem.line))
            yield ScheduleFile(name, source.label, schedule, problems, lines)


def _read_file(name: str, agent: str, source: SourceFile, lines: dict[str, int]) -> Schedule:
    text = source.read_text()
    if (front := FRONT_MATTER.match(text)) is None:
        raise source.error(1, 'start the file with a "cron" between two "---" lines, and put the goal below')
    settings = read_front_matter(source, front[0])
    lines["goal"] = front[0].count("\n") + 1
    if not (goal := text[front.end() :].partition("\n")[2].strip()):
        source.error(lines["goal"], "write the goal below this line")
    fields = _SETTINGS.read(settings)
    if fields.get("apply") and "branch" in fields:
        line = next(value.line for key, value in entries(settings) if fold(key) == "apply")
        source.error(line, '"apply" changes your files, and "branch" leaves them alone; keep one of the two')
    if source.errors:
        raise Invalid
    lines.update((fold(key), (value.key or value).line) for key, value in entries(settings))
    return Schedule(name, agent, goal, **fields)

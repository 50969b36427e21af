"""A home's evals, row by row. They are read apart from the agents, so a mistake in one stops no run."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config.adapter import read_adapter
from fleet.config.cases import Case, case_parser, read_cases, warn_of_unread
from fleet.config.home import LoadResult
from fleet.parsing.layout import has_adapter, is_folder, names_in
from fleet.parsing.names import match, quote
from fleet.parsing.source import SourceFile
from fleet.types.agent import BUILT_IN_TOOLS, SKILL_TOOL
from fleet.types.errors import Problem

FLEET_ROW = "fleet"


@dataclass(frozen=True, slots=True)
class EvalSuite:
    """One row's cases, which go to `agent`. `folder` is its `evals/`, which need not exist."""

    row: str
    agent: str
    folder: Path
    cases: tuple[Case, ...] = ()
    problems: tuple[Problem, ...] = ()
    has_adapter: bool = False

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.warning)


def row_names(reading: LoadResult) -> list[str]:
    fleet_wide = is_folder(reading.home.path / "evals" / "cases")
    return list(dict.fromkeys([*reading.folders, *([FLEET_ROW] if fleet_wide else [])]))


def read_evals(reading: LoadResult, rows: Collection[str] | None = None) -> list[EvalSuite]:
    return [_read_row(reading, row) for row in row_names(reading) if rows is None or row in rows]


def eval_problems(reading: LoadResult) -> list[Problem]:
    """Those of every row, and of cases that belong to none."""
    outside = SourceFile(reading.home.path / "evals", reading.home.path, reading.home.path, [])
    warn_of_unread(outside, "move them into evals/cases/, or into an agent's evals/")
    return [*(each for evals in read_evals(reading) for each in evals.problems), *outside.problems]


def _read_row(reading: LoadResult, row: str) -> EvalSuite:
    home = reading.home
    if row in reading.folders:
        agent, owner = row, reading.folders[row]
        folder = inside = names_in(owner).get("evals", owner / "evals")
        if has_adapter(owner):
            source = SourceFile(owner, home.path, owner, [])
            read_adapter(source)
            warn_of_unread(source.at(folder), "adapter.yaml scores this folder, so keep one of the two")
            return EvalSuite(row, agent, folder, problems=tuple(source.problems), has_adapter=True)
    else:
        agent, folder, inside = home.root, home.path / "evals", home.path / "evals" / "cases"
    source = SourceFile(inside, home.path, folder, [])
    if row in reading.folders and match(row, [FLEET_ROW]) and is_folder(home.path / "evals" / "cases"):
        source.error(1, f"evals/cases/ forms the row {quote(FLEET_ROW)}; give this agent another name")
    cases: tuple[Case, ...] = ()
    if agent not in reading.written:
        source.error(1, f"these cases go to the root, and there is no agent {quote(agent)}; add it")
    elif is_folder(inside):
        team = replace(home, agents=reading.written).team(agent)
        added = (tool for member in team for tool in (*member.own_tools, *member.mcp_tools))
        tools = [*BUILT_IN_TOOLS, SKILL_TOOL, *added]
        cases = read_cases(source, case_parser(agent, tools, reading.written, of_grader=agent == home.grader))
    return EvalSuite(row, agent, folder, cases, tuple(dict.fromkeys(source.problems)))

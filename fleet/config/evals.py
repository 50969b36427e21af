"""Loading a home's evals, one scorecard row at a time.

They are loaded apart from the agents, so a mistake in a case stops no run.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config.adapter import read_adapter
from fleet.config.cases import Case, case_parser, read_cases, warn_of_unread
from fleet.config.home import LoadResult
from fleet.parsing.layout import has_adapter, is_folder, names_in
from fleet.parsing.names import match, quote
from fleet.parsing.source import SourceFile
from fleet.tools.built_in import BUILT_IN_TOOLS, SKILL_TOOL
from fleet.types.errors import Problem

FLEET_ROW = "fleet"


@dataclass(frozen=True, slots=True)
class EvalSuite:
    """The cases of one scorecard row, and the agent that runs them.

    `folder` is the row's `evals/`, which need not exist.
    """

    row: str
    agent: str
    folder: Path
    cases: tuple[Case, ...] = ()
    problems: tuple[Problem, ...] = ()
    has_adapter: bool = False

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.warning)


def row_names(loaded: LoadResult) -> list[str]:
    """Return the name of each row: one for each folder, and `fleet` if there are fleet-wide cases."""
    fleet_wide = is_folder(loaded.home.path / "evals" / "cases")
    return list(dict.fromkeys([*loaded.folders, *([FLEET_ROW] if fleet_wide else [])]))


def read_evals(loaded: LoadResult, rows: Collection[str] | None = None) -> list[EvalSuite]:
    """Load the named rows, by default all."""
    return [_read_row(loaded, row) for row in row_names(loaded) if rows is None or row in rows]


def eval_problems(loaded: LoadResult) -> list[Problem]:
    """Return the problems of every row, and warnings of cases that belong to no row."""
    outside = SourceFile(loaded.home.path / "evals", loaded.home.path, loaded.home.path, [])
    warn_of_unread(outside, "move them into evals/cases/, or into an agent's evals/")
    return [*(each for evals in read_evals(loaded) for each in evals.problems), *outside.problems]


def _read_row(loaded: LoadResult, row: str) -> EvalSuite:
    home = loaded.home
    if row in loaded.folders:
        agent, owner = row, loaded.folders[row]
        folder = inside = names_in(owner).get("evals", owner / "evals")
        if has_adapter(owner):
            source = SourceFile(owner, home.path, owner, [])
            read_adapter(source)
            warn_of_unread(source.at(folder), "adapter.yaml scores this folder, so keep one of the two")
            return EvalSuite(row, agent, folder, problems=tuple(source.problems), has_adapter=True)
    else:
        agent, folder, inside = home.root, home.path / "evals", home.path / "evals" / "cases"
    source = SourceFile(inside, home.path, folder, [])
    if row in loaded.folders and match(row, [FLEET_ROW]) and is_folder(home.path / "evals" / "cases"):
        source.error(1, f"evals/cases/ forms the row {quote(FLEET_ROW)}; give this agent another name")
    cases: tuple[Case, ...] = ()
    if agent not in loaded.written:
        source.error(1, f"these cases go to the root, and there is no agent {quote(agent)}; add it")
    elif is_folder(inside):
        team = replace(home, agents=loaded.written).team(agent)
        added = (tool for member in team for tool in (*member.own_tools, *member.mcp_tools))
        tools = [*BUILT_IN_TOOLS, SKILL_TOOL.name, *added]
        cases = read_cases(source, case_parser(agent, tools, loaded.written, of_grader=agent == home.grader))
    return EvalSuite(row, agent, folder, cases, tuple(dict.fromkeys(source.problems)))

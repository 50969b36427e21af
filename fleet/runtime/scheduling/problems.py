"""The problems in a home's schedules, for `fleet check`: those of each file, and what would stop its run."""

import os
from collections.abc import Iterator

from fleet.config import LoadResult
from fleet.config.schedules import ScheduleFile, read_schedules, workspace_of
from fleet.parsing.names import unknown
from fleet.runtime.preflight import MAX_GOAL_LENGTH, approvable_names
from fleet.types.errors import FleetError, Problem
from fleet.types.schedule import Schedule
from fleet.workspace.branch_ref import BranchRef


def schedule_problems(loaded: LoadResult) -> list[Problem]:
    schedules = read_schedules(loaded.home.path)
    problems = [problem for problem in schedules.folder_problems if problem not in loaded.problems]
    for file in schedules.files:
        problems += file.problems
        if file.schedule:
            problems += _against_the_agent(file, file.schedule, loaded)
            problems += _on_this_machine(file, file.schedule, loaded)
    return sorted(problems, key=lambda problem: (problem.file, problem.line))


def _against_the_agent(file: ScheduleFile, schedule: Schedule, loaded: LoadResult) -> Iterator[Problem]:
    if len(schedule.goal) > MAX_GOAL_LENGTH:
        limit = f"the goal is longer than the limit of {MAX_GOAL_LENGTH:,} characters"
        yield Problem(file.label, file.lines["goal"], f"{limit}; put the material in a file, and name that")
    if schedule.agent not in loaded.written:
        yield Problem(file.label, 1, "this folder has no agent to give the goal to")
    elif schedule.agent in loaded.home.agents and not loaded.broken:
        known = sorted(approvable_names(loaded.home.team(schedule.agent)))
        for tool in (tool for tool in schedule.approve if tool not in known):
            yield Problem(file.label, file.lines["approve"], unknown("tool", tool, known))


def _on_this_machine(file: ScheduleFile, schedule: Schedule, loaded: LoadResult) -> Iterator[Problem]:
    """Yield warnings only, since the schedule may be meant for another machine."""
    workspace, line = workspace_of(schedule, loaded.home.path), file.lines.get("workspace", 1)
    if not os.path.isdir(workspace):
        yield Problem(file.label, line, f"{workspace} is not a folder, so each run will be parked", True)
    elif any(workspace.is_relative_to(folder.resolve()) for folder in loaded.home.protected):
        yield Problem(file.label, line, "no agent may work inside the home's own folders; name another", True)
    elif schedule.branch:
        try:
            BranchRef(workspace, schedule.branch).require_usable()
        except FleetError as error:
            yield Problem(file.label, file.lines["branch"], str(error).removeprefix("--branch: "), True)

"""`fleet check`, `list` and `new`: the commands for people who edit agent folders."""

import dataclasses
import os
import shlex
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option, model_option
from fleet.cli.output import emit, emit_json
from fleet.config import load_home, read_home
from fleet.config.evals import eval_problems
from fleet.config.presets import PRESETS
from fleet.reports.text import aligned, count, one_line
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.messages import Json


@click.command()
@home_option
@model_option
@json_option
def check(home: Path | None, model: str | None, as_json: bool) -> int:
    """List every problem in the agent folders and evals. Calls no model."""
    from fleet.runtime.scheduling.problems import schedule_problems

    result = read_home(home_path(home), os.environ, model)
    problems = [*result.problems, *eval_problems(result), *schedule_problems(result)]
    errors = sum(not problem.warning for problem in problems)
    if as_json:
        emit_json(
            {
                "version": 1,
                "ok": not errors,
                "home": str(result.home.path),
                "agents": list(result.home.agents),
                "broken": list(result.broken),
                "problems": [dataclasses.asdict(problem) for problem in problems],
            }
        )
    else:
        for problem in problems:
            emit(str(problem))
        agents = count(len(result.home.agents) + len(result.broken), "agent")
        warnings = count(len(problems) - errors, "warning")
        emit(f"Checked {agents}: {count(errors, 'error')}, {warnings}.")
    return 2 if errors else 0


@click.command("list")
@home_option
@model_option
@json_option
def list_agents(home: Path | None, model: str | None, as_json: bool) -> None:
    """List the agents, with their roles and models."""
    loaded = load_home(home_path(home), os.environ, model)
    agents = sorted(loaded.agents.values(), key=lambda agent: agent.name != loaded.root)
    described = [_describe(agent, loaded) for agent in agents]
    if as_json:
        emit_json({"version": 1, "home": str(loaded.path), "agents": described})
        return
    rows = [("AGENT", "ROLE", "MODEL", "DESCRIPTION")]
    rows += [(row["name"], row["role"], row["model"], one_line(row["description"], 70)) for row in described]
    emit(aligned(rows))


def _describe(agent: Agent, home: HomeConfig) -> Json:
    """Return an agent's entry in `fleet list --json`."""
    roles = {home.root: "root", home.grader: "grader"}
    is_graph = agent.graph and not agent.small_graph
    kind = "graph" if is_graph else "orchestrator" if agent.is_orchestrator else "specialist"
    return {
        "name": agent.name,
        "role": roles.get(agent.name, "remote" if agent.remote else "program" if agent.program else kind),
        "description": agent.description,
        "model": "" if agent.remote or agent.program else str(agent.model),
        "subagents": list(agent.subagents),
        "fallback": agent.fallback,
        "tools": {tool: grant.mode for tool, grant in agent.grants.items()},
        "skills": [skill.name for skill in agent.skills],
        "rubric": agent.rubric.name if agent.rubric else None,
    }


@click.command()
@click.argument("name")
@click.option("--parent", help="The orchestrator that gets it as a subagent. Default: the root.")
@click.option(
    "--program",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    help="Have this coding agent do its work, inside the sandbox.",
)
@home_option
@json_option
def new(name: str, parent: str | None, program: str | None, home: Path | None, as_json: bool) -> None:
    """Add an agent: a commented folder, and its name in a parent's subagents."""
    from fleet.config.scaffold import new_agent
    from fleet.evals.scorecard.baseline import BASELINE

    name, preset = name.strip(), PRESETS[program] if program else None
    scaffold = new_agent(read_home(home_path(home), os.environ), name, parent, preset)
    written = _write_files(scaffold.home, scaffold.files)
    if as_json:
        made = {"home": str(scaffold.home), "agent": name, "parent": scaffold.parent, "written": written}
        emit_json({"version": 1, **made})
        return
    folder = os.path.relpath(scaffold.home / "agents" / name)
    emit(
        f"Made {folder}/, " + (f"a subagent of {scaffold.parent}." if scaffold.parent else "with no parent.")
    )
    if preset:
        emit(f"{preset.setup} Then `fleet doctor` says whether it starts.")
    else:
        emit(
            "Say what it is for in agent.yaml, how it works in instructions.md, and what to expect in evals/."
        )
    baseline = shlex.quote(os.path.relpath(scaffold.home / BASELINE))
    parents = f", and those of {scaffold.parent}, which now has a new subagent" if scaffold.parent else ""
    emit("\nNext:")
    emit(f"  scorecard --record --out {baseline}\n      record its first case{parents}")
    emit(f"  scorecard {name} --watch\n      score it again at each edit")
    emit(f'  fleet run --agent {name} "a task"')


def _write_files(home: Path, files: dict[Path, bytes]) -> list[str]:
    """Write the files, and return their paths relative to the home."""
    from fleet.store.disk import write_atomically

    for path, content in files.items():
        write_atomically(path, content)
    return [Path(os.path.relpath(path, home)).as_posix() for path in files]

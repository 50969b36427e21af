"""The checks that a run must pass before it spends anything."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from fleet.checks import may_ask
from fleet.config.monitoring import monitoring_problems
from fleet.models import ModelPool
from fleet.runtime.branch import require_usable_branch
from fleet.store.parked import ParkedList
from fleet.tools.mcp import require_prerequisites
from fleet.types.agent import Agent
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.program import PROGRAM
from fleet.types.run_request import RunRequest, merge_budgets

MAX_GOAL_LENGTH = 100_000


def preflight(home: HomeConfig, request: RunRequest, models: ModelPool) -> None:
    """Raise `FleetError` if the goal, workspace, models, servers, options or budgets cannot work."""
    require_text(request.goal, "goal")
    workspace = Path(request.workspace)
    if not workspace.is_dir():
        raise FleetError(f"The workspace {workspace} is not a folder.")
    if any(workspace.is_relative_to(folder.resolve()) for folder in home.protected):
        raise FleetError(
            f"The workspace {workspace} is inside the home's own folders, which no agent may touch. "
            "Name another with --workspace."
        )
    require_usable_branch(request)
    ParkedList(home.state).read()
    for _, problem in monitoring_problems(home):
        raise FleetError(problem)
    agents = reachable_agents(home, request)
    for model in (model for agent in agents for model in agent.models):
        models.preflight(model)
    if request.attachments:
        _require_image_support([agent for agent in agents if agent.name != home.grader] or agents)
    for server in (server for agent in agents for server in agent.servers):
        require_prerequisites(server, home.env)
    _require_programs(agents, home)
    tools = approvable_names(agents)
    for tool in request.approve:
        if tool not in tools:
            raise FleetError(
                f'--approve: no agent in this run has a tool "{tool}"{did_you_mean(tool, tools)}'
            )
    if merge_budgets(home.budget, request.budget).usd is not None:
        _require_prices("The run", agents, models)
    for agent in agents:
        if agent.budget.usd is not None:
            _require_prices(agent.name, _with_grader(home, home.team(agent.name)), models)


def require_text(text: str, what: str) -> None:
    """Refuse an empty or overlong text. `what` names it in the error, as in "goal"."""
    if not text.strip():
        raise FleetError(f"The {what} is empty. Say what you want done.")
    if len(text) > MAX_GOAL_LENGTH:
        raise FleetError(
            f"The {what} is longer than the limit of {MAX_GOAL_LENGTH:,} characters. "
            "Put the material in a file in the workspace, and name the file instead."
        )


def reachable_agents(home: HomeConfig, request: RunRequest) -> list[Agent]:
    """Return every agent that the run can call."""
    root = home.agents.get(home.root)
    if not request.parts and not (root and (root.is_orchestrator or root.graph)):
        raise FleetError(
            f"There is no root with subagents in agents/{home.root}/. "
            "Give it some, or send the goal to one specialist with --agent."
        )
    top_level = (
        [agent_named(home, part.agent).name for part in request.parts if part.agent]
        if request.parts
        else [home.root]
    )
    return _with_grader(home, [member for top in top_level for member in home.team(top)])


def agent_named(home: HomeConfig, name: str) -> Agent:
    """Return the agent of this name, ignoring case, or raise `FleetError`."""
    for known, agent in home.agents.items():
        if known.casefold() == name.strip().casefold():
            return agent
    raise FleetError(f'There is no agent "{name}"{did_you_mean(name, home.agents)} `fleet list` names them.')


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return the end of an error's sentence, which suggests the closest known name if there is one."""
    near = difflib.get_close_matches(name, list(known), n=1)
    return f'; did you mean "{near[0]}"?' if near else "."


def approvable_names(agents: Iterable[Agent]) -> set[str]:
    """Return the names that `--approve` may give in a run of these agents."""
    return {name for agent in agents for name in (*agent.grants, *_approval_names(agent))}


def _approval_names(agent: Agent) -> list[str]:
    """Return the names, other than tools, under which the agent's graph, checks or program can ask."""
    asking = agent.graph.approval_names if agent.graph else []
    asking += [TESTS_PASS] if may_ask(agent.checks) else []
    asking += [PROGRAM] if agent.program else []
    return asking


def _with_grader(home: HomeConfig, agents: list[Agent]) -> list[Agent]:
    """Return the agents without repeats, and the grader if any of them is graded."""
    names = [agent.name for agent in agents]
    if home.grader in home.agents and any(map(home.needs_grader, agents)):
        names.append(home.grader)
    return [home.agents[name] for name in dict.fromkeys(names)]


def _require_programs(agents: list[Agent], home: HomeConfig) -> None:
    for agent in agents:
        if agent.program:
            from fleet.programs.launch import prepare_launch

            prepare_launch(agent, agent.program, home)


def _require_image_support(agents: list[Agent]) -> None:
    specs = [model for agent in agents for model in agent.models]
    if not any(model.may_take_images for model in specs):
        names = ", ".join(dict.fromkeys(map(str, specs))) or "a remote agent or a program"
        raise FleetError(f"--attach: {names} takes no images. Name a model that does with --model.")


def _require_prices(owner: str, agents: list[Agent], models: ModelPool) -> None:
    for agent, model in ((each, model) for each in agents for named in each.models for model in named.chain):
        if not models.priced(model):
            raise FleetError(
                f"{owner} has a budget in usd, but the price of {model} (the model of {agent.name}) is "
                "not known. Give the model a `price` in fleet.yaml, or set the budget in tokens."
            )

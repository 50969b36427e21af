"""Validating a team: which may hold tools, which can be reached, and that none delegate in a cycle."""

import graphlib
from collections.abc import Mapping

from fleet.config.agent import AgentDraft
from fleet.parsing.names import nearest, quote
from fleet.parsing.yaml_nodes import YamlNode
from fleet.tools.built_in import ORCHESTRATOR_TOOLS
from fleet.types.home import HomeConfig

Drafts = Mapping[str, AgentDraft]


def check_team(home: HomeConfig, drafts: Drafts, root: YamlNode, grader: YamlNode) -> None:
    """Record a problem for each broken rule.

    `root` and `grader` are the nodes that name them in fleet.yaml.
    """
    for draft in drafts.values():
        _check_role_limits(draft, home)
    _check_cycles(drafts)
    if home.root == home.grader:
        grader.error("the root cannot grade its own team; name another grader")
    graded = [name for name, draft in drafts.items() if home.needs_grader(draft.agent)]
    if graded and home.grader not in drafts:
        grader.error(
            f"{_missing('grader', home.grader, drafts)} {quote(graded[0])} needs it, unless its rubric.yaml "
            "has checks and no criteria"
        )
    elif grader.value and home.grader not in drafts:
        grader.warn(_missing("grader", home.grader, drafts))
    if home.root in drafts:
        _check_reach(home, drafts)
    else:
        root.warn(f"{_missing('root', home.root, drafts)} Until then, a run needs --agent")


def _missing(role: str, name: str, drafts: Drafts) -> str:
    meant = nearest(name, drafts)
    advice = f"did you mean {quote(meant)}?" if meant else f'add it, or set "{role}" to another agent.'
    return f"the {role} {quote(name)} has no folder; {advice}"


def _check_role_limits(draft: AgentDraft, home: HomeConfig) -> None:
    """Check that the grader, the root and the orchestrators hold no more than their roles allow."""
    agent = draft.agent
    if agent.name == home.grader:
        for tool, place in draft.grants.items():
            place.error(f"the grader may have no tools; remove {quote(tool)}")
        for other, place in draft.calls.items():
            place.error(f"the grader may have no subagents; remove {quote(other)}")
        if agent.graph:
            draft.folder.at(home.path / agent.graph.file).error(
                1, "the grader cannot be a graph; remove this"
            )
        for skill in agent.skills:
            draft.folder.at(skill.folder).error(1, "the grader has no tool to load a skill; remove it")
    elif agent.name == home.root or agent.is_orchestrator:
        role = "the root" if agent.name == home.root else "an orchestrator"
        for tool, place in draft.grants.items():
            if tool not in ORCHESTRATOR_TOOLS:
                allowed = " and ".join(sorted(ORCHESTRATOR_TOOLS, reverse=True))
                place.error(
                    f"{role} only plans and delegates, so it may hold only {allowed}; "
                    f"give {quote(tool)} to a subagent"
                )


def _check_cycles(drafts: Drafts) -> None:
    calls = {name: list(draft.calls) for name, draft in drafts.items()}
    while True:
        try:
            return graphlib.TopologicalSorter(calls).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        caller, called = cycle[-2:]
        drafts[caller].calls[called].error(f"agents delegate in a circle: {' -> '.join(cycle)}; break it")
        calls[caller].remove(called)


def _check_reach(home: HomeConfig, drafts: Drafts) -> None:
    """Warn of agents that no goal can reach, or that a planner has no description of."""
    reached = {agent.name for agent in home.team(home.root)}
    routed = {name for agent in home.agents.values() if agent.is_orchestrator for name in agent.subagents}
    root = drafts[home.root]
    # If the folder has an error, that may be why "subagents" was not read, so report only the error.
    if not root.agent.subagents and not root.agent.graph:
        if root.folder.errors:
            return
        root.agent_file.warn(1, 'the root has nobody to delegate to; list some agents under "subagents"')
    for name, draft in drafts.items():
        if name in routed and not draft.described and not draft.folder.errors:
            draft.agent_file.warn(1, 'add a "description"; its parent routes work by it')
        if name not in reached and name != home.grader:
            draft.agent_file.warn(
                1, f'no goal can reach {quote(name)}; add it to "subagents" of {quote(home.root)}'
            )

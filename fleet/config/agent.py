"""Loading one agent's folder."""

import contextlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fleet.checks.loading import checks
from fleet.config.instructions import description_from, read_instructions
from fleet.config.mcp import REMOTE, by_offered_name
from fleet.config.own_tools import read_own_tools
from fleet.config.policy import Named, policy_file
from fleet.config.program import PROGRAM_SETTINGS, read_program, warn_of_tool_checks
from fleet.config.protected import file_needs_protection
from fleet.config.settings import BUDGET
from fleet.config.skills import read_skills
from fleet.parsing.json_schema import JSON_SCHEMA
from fleet.parsing.layout import AGENT_FILES, Files, find_files, read_fields
from fleet.parsing.models import KEY_VARIABLE, model_parser
from fleet.parsing.names import quote
from fleet.parsing.parsers import (
    BOOLEAN,
    POSITIVE,
    TRIMMED,
    Parser,
    choice,
    integer,
    list_of,
    located,
    mapping_of,
    name_of,
    names_of,
    optional,
    record,
)
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.tools.built_in import BUILT_IN_TOOLS, built_in_among
from fleet.types.agent import Agent, Budget, Limits, Requires, Rubric
from fleet.types.home import HomeConfig
from fleet.types.mcp import McpServer, Remote
from fleet.types.messages import ModelSpec

if TYPE_CHECKING:
    from fleet.graphs.spec import Graph


@dataclass(frozen=True, slots=True)
class AgentDraft:
    """An agent as far as it could be read, with the YAML nodes that errors about the team point at.

    `calls` has the node that names each subagent and the fallback, and `grants` the node that grants each
    tool.
    """

    agent: Agent
    folder: SourceFile
    agent_file: SourceFile
    described: bool
    calls: Mapping[str, YamlNode]
    grants: Mapping[str, YamlNode]


_LIMITS = record(
    {
        "turns": integer(1).about("Model calls in one attempt. Default: 30."),
        "attempts": integer(1).about("Tries before a part is parked. Default: 3; a graph or a team, 1."),
        "minutes": optional(POSITIVE).about("Time for one attempt. Default: 10."),
        "parts": integer(1).about("Parts in an orchestrator's plan. Default: 20."),
    }
)


def _module(name: str, node: YamlNode) -> str:
    if not name.isidentifier():
        raise node.expected('the top-level name that Python imports, such as "yaml"')
    return name


_REQUIRES = record(
    {
        "programs": names_of(TRIMMED).about("Programs on PATH, or paths from this folder."),
        "modules": names_of(TRIMMED.then(_module)).about("Python modules, by the name that is imported."),
        "env": names_of(KEY_VARIABLE).about("Variables in the environment or in .env."),
        "vars": names_of(TRIMMED).about("Settings under `vars` in fleet.yaml."),
    }
).then(lambda fields, _: Requires(**fields))


def _description(text: str, node: YamlNode) -> str:
    if swallowed := re.search(r"\s(model(?=: \S+$)|subagents(?=:\s+[-\[])|limits(?=:\s+\{?\w+:))", text):
        node.warn(f"{quote(swallowed[1])} is part of the description; to set it, remove its indent")
    return text


def agent_file(agents: Collection[str], aliases: Mapping[str, ModelSpec]) -> Parser[dict[str, Any]]:
    """Return the parser of agent.yaml."""
    other = located(name_of("agent", agents))
    return record(
        {
            "description": TRIMMED.then(_description).about(
                "What this agent is for. Its parent routes work by this."
            ),
            "examples": list_of(TRIMMED).about("Sample tasks that suit it. Its parent's planner sees them."),
            "model": optional(model_parser(aliases)).about("An alias, provider:name, local, or a mapping."),
            "subagents": names_of(other).about("The only agents that this one can reach."),
            "fallback": optional(other).about("Gives a best-effort answer when no subagent fits a part."),
            "limits": _LIMITS,
            "retry": choice("way to retry", ("fresh", "keep")).about(
                "`keep` starts the next attempt from the last one's files. Default: fresh."
            ),
            "conventions": BOOLEAN.about("Whether it is given the workspace's AGENTS.md. Default: true."),
            "budget": BUDGET.about("The most that this agent may spend in one run."),
            "output": optional(JSON_SCHEMA).about("A JSON Schema for its answer, inline or in a file."),
            "remote": located(REMOTE).about("Makes this folder a stand-in for an agent served elsewhere."),
            "program": PROGRAM_SETTINGS.about("Has another program, such as a coding agent, do the work."),
            "requires": _REQUIRES.about("What `fleet doctor` looks for on this machine."),
        }
    )


def rubric_file(tools: Collection[str]) -> Parser[dict[str, Any]]:
    """Return the parser of rubric.yaml."""
    return record(
        {
            "name": TRIMMED,
            "criteria": mapping_of(TRIMMED).about("Each is scored from 0 to 5 by the grader."),
            "checks": checks(tools).about("Decided by code, before the grader is asked."),
        }
    )


def read_agent(
    name: str,
    folder: SourceFile,
    home: HomeConfig,
    agents: Collection[str],
    *,
    skip_unused_graph: bool = False,
) -> AgentDraft:
    """Read an agent's folder. Problems are recorded on `folder`.

    `agents` holds the names that this one may refer to. With `skip_unused_graph`, a graph.small.yaml is read
    only if the agent's model is small.
    """
    files = find_files(folder, AGENT_FILES)
    fields = read_fields(files.get("agent.yaml"), agent_file(agents, home.models))
    instructions = ""
    if "remote" not in fields:
        with contextlib.suppress(Invalid):
            instructions = read_instructions(folder, files, home.vars)

    calls = dict(fields.get("subagents", ()))
    subagents = tuple(calls)
    fallback, place = fields.get("fallback") or (None, None)
    if fallback and place:
        calls.setdefault(fallback, place)
        if "graph.yaml" in files:
            place.error("a graph's nodes name their agents, so it has no use for a fallback; remove it")
        elif not subagents and not folder.errors:
            place.error('only an agent with "subagents" can have a fallback; add some, or remove it')
    nested = {"attempts": 1} if "graph.yaml" in files or (subagents and name != home.root) else {}

    found = read_own_tools(files["tools"]) if "tools" in files else {}
    own_tools = {tool.name: tool for tool, _ in found.values()}
    policy = read_fields(files.get("policy.yaml"), policy_file(own_tools))
    taken = by_offered_name(policy.get("mcp", []), own_tools)
    named: Named = policy.get("tools", {}) | {tool: (each.grant, each.place) for tool, each in taken.items()}
    for tool, line in found.values():
        if tool.name not in named:
            folder.at(tool.file).warn(line, f"{quote(tool.name)} is denied until policy.yaml names it")

    grants = {tool: grant for tool, (grant, _) in named.items() if grant}
    agent = Agent(
        name=name,
        folder=folder.path,
        description=fields.get("description") or description_from(instructions),
        instructions=instructions,
        model=fields.get("model") or home.models["default"],
        subagents=subagents,
        fallback=fallback,
        limits=Limits(**nested | fields.get("limits", {})),
        budget=fields.get("budget", Budget()),
        output_schema=fields.get("output"),
        grants=grants,
        built_in_tools=built_in_among(grants),
        own_tools=own_tools,
        skills=read_skills(files["skills"]) if "skills" in files else (),
        rubric=_read_rubric(name, files.get("rubric.yaml"), [*BUILT_IN_TOOLS, *own_tools, *taken]),
        mcp_tools={tool: each.tool for tool, each in taken.items()},
        remote=_read_remote(name, fields, files, home) if "remote" in fields else None,
        requires=fields.get("requires", Requires()),
        retry=fields.get("retry", "fresh"),
        conventions=fields.get("conventions", True),
        examples=fields.get("examples", ()),
        program=read_program(fields, policy, files, is_specialist=name not in (home.root, home.grader)),
    )
    warn_of_tool_checks(agent, files)
    _warn_if_truncated(agent, files)
    if "graph.yaml" in files:
        agent = replace(agent, graph=_read_graph(files["graph.yaml"], agent, home.models))
    if "graph.small.yaml" in files:
        agent = _with_small_graph(agent, files, home, skip_unused_graph)
    return AgentDraft(
        agent,
        folder,
        agent_file=files.get("agent.yaml") or folder.at(folder.path / "agent.yaml"),
        described="description" in fields,
        calls=calls,
        grants={tool: place for tool, (grant, place) in named.items() if grant},
    )


def _warn_if_truncated(agent: Agent, files: Files) -> None:
    if not agent.program and (kept := len(agent.system_prompt)) < (total := len(agent.instructions)):
        (files.get("instructions.md") or files["instructions.md.j2"]).warn(
            agent.system_prompt.count("\n") + 1,
            f"{agent.model} is small, and is shown only the first {kept:,} of these {total:,} characters; "
            'shorten them, or give the model a larger "context"',
        )


def _read_graph(source: SourceFile, agent: Agent, models: Mapping[str, ModelSpec]) -> "Graph | None":
    from fleet.graphs.loading import read_graph

    return read_graph(source, agent, models)


def _with_small_graph(agent: Agent, files: Files, home: HomeConfig, skip_unused: bool) -> Agent:
    """Add graph.small.yaml to the agent.

    Unless `skip_unused` is set, the file is checked whatever the model is, so that a change of model brings
    no new error.
    """
    source = files["graph.small.yaml"]
    if "graph.yaml" in files or agent.subagents or agent.name in (home.root, home.grader):
        source.error(1, "this replaces a specialist's loop, and this agent has none; remove it")
        return agent
    if skip_unused and not agent.model.small and not file_needs_protection(source):
        return agent
    graph = _read_graph(source, agent, home.models)
    return replace(agent, small_graph=graph, graph=graph if agent.model.small else None)


def _read_remote(name: str, fields: Mapping[str, Any], files: Files, home: HomeConfig) -> Remote | None:
    given, node = fields["remote"]
    if not given:
        return None
    place = node.key or node
    if name in (home.root, home.grader):
        place.error("the root and the grader work in this home; put the stand-in in another folder")
    unused = [file for file in files if file not in ("agent.yaml", "rubric.yaml", "evals")]
    for each in (*unused, *(key for key in ("model", "subagents") if key in fields)):
        place.error(f"the work is done in the other home, so {quote(each)} has no effect here; remove it")
    agent = given.pop("agent", name)
    return Remote(McpServer(agent, **given), agent)


def _read_rubric(agent: str, source: SourceFile | None, tools: Collection[str]) -> Rubric | None:
    if source is None:
        return None
    before = source.errors
    fields = read_fields(source, rubric_file(tools))
    rubric = Rubric(fields.get("name", agent), fields.get("criteria", {}), fields.get("checks", ()))
    if not rubric.criteria and not rubric.checks and source.errors == before:
        source.error(1, 'this would pass anything; add "criteria" or "checks", or remove the file')
    return rubric

"""What one agent can do by itself, through its tools, its checks and its graph's functions."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from fleet.checks import definition_of
from fleet.tools.built_in import SKILL_TOOL
from fleet.types.agent import Agent, Effect, Grant, Network
from fleet.types.home import HomeConfig
from fleet.types.mcp import McpServer
from fleet.types.program import PROGRAM, Program

# Together these allow a leak: reading private data, taking in untrusted text, and sending data out.
Risk = Literal["private", "untrusted", "outbound"]
ALL_RISKS: tuple[Risk, ...] = ("private", "untrusted", "outbound")

WHOLE_WORKSPACE = ("**",)


@dataclass(frozen=True, slots=True)
class Capability:
    """One thing that an agent can do: call a tool, run a command, function or program, or call an agent.

    `hosts` limits the network, which is open when `network` is true and there are none. `unconfined` means
    that it runs with the user's rights, so the other fields are only what it declares. `legs` are the risks
    that it carries. `server` is the command or the host of an MCP server. `approved_by` names the
    schedules in whose runs it does not wait for approval. `env` and `home_files` name the variables and
    files that a program is given. The field names are those of `fleet audit --json`.
    """

    agent: str
    kind: Literal["tool", "command", "function", "remote", "program"]
    name: str
    effect: Effect = "read"
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    network: bool = False
    hosts: tuple[str, ...] = ()
    approval: bool = False
    unconfined: bool = False
    file: str | None = None
    legs: tuple[Risk, ...] = ()
    server: str | None = None
    approved_by: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    home_files: tuple[str, ...] = ()

    @property
    def guarded(self) -> bool:
        """Whether injected text cannot choose who gets the data. Anyone may own a host under a wildcard."""
        waits = self.approval and not self.approved_by
        return waits or (bool(self.hosts) and not any("*" in host for host in self.hosts))


def capabilities_of(agent: Agent, home: HomeConfig) -> tuple[Capability, ...]:
    if remote := agent.remote:
        call = _with_hosts(Capability(agent.name, "remote", remote.agent), (remote.server.host,))
        return (call, *_checks(agent, home))
    if agent.program:
        return (_program(agent, agent.program, home), *_checks(agent, home))
    tools = (_tool(agent, name, grant, home) for name, grant in agent.grants.items())
    skills = [Capability(agent.name, "tool", SKILL_TOOL.name)] if agent.skills else []
    return (*tools, *skills, *_checks(agent, home), *_function_nodes(agent, home))


def _program(agent: Agent, program: Program, home: HomeConfig) -> Capability:
    """Its `mode: ask` is no guard, since a program asks only when it chooses to."""
    capability = Capability(
        agent.name,
        "program",
        f"{PROGRAM}: {program}",
        "write",
        writes=program.paths or WHOLE_WORKSPACE,
        env=program.env,
        home_files=program.read,
    )
    return _in_sandbox(capability, program.hosts or False, home)


def _tool(agent: Agent, name: str, grant: Grant, home: HomeConfig) -> Capability:
    effect = agent.effect_of(name)
    capability = Capability(
        agent.name, "tool", name, effect, approval=grant.mode == "ask" or effect == "external"
    )
    if name in agent.mcp_tools:
        return _on_mcp_server(capability, agent.mcp_tools[name].server)
    paths = grant.paths or WHOLE_WORKSPACE
    if effect == "write":
        # A command can write wherever any of the agent's tools may.
        runs_commands = name in agent.built_in_tools and agent.built_in_tools[name].runs_commands
        bounds = agent.write_paths if runs_commands else grant.paths or agent.write_paths
        capability = replace(capability, writes=bounds or WHOLE_WORKSPACE)
    if own := agent.own_tools.get(name):
        network = own.network or effect == "external"
        legs: tuple[Risk, ...] = ("untrusted", "outbound") if network else ("private",)
        if network and (grant.paths or effect == "write"):
            legs = ALL_RISKS
        reads = paths if "private" in legs else ()
        file = _relative_to_home(own.file.as_posix(), home)
        return replace(capability, reads=reads, network=network, unconfined=True, file=file, legs=legs)
    tool = agent.built_in_tools[name]
    if tool.runs_commands:
        return _in_sandbox(capability, grant.network, home)
    if hosts := tool.hosts(grant, home) if tool.hosts else ():
        capability = _with_hosts(capability, hosts)
    if tool.exposes_private_data:
        capability = replace(capability, legs=("private", *capability.legs))
    return replace(capability, reads=paths) if tool.reads_files else capability


def _checks(agent: Agent, home: HomeConfig) -> Iterator[Capability]:
    writes = any(member.writes_files for member in home.team(agent.name))
    for check in agent.checks:
        if not (entry := definition_of(check).audit(check.value)):
            continue
        if entry.file:
            file = _relative_to_home(entry.file.as_posix(), home)
            yield Capability(agent.name, entry.kind, entry.label, unconfined=True, file=file)
        else:
            capability = _in_sandbox(Capability(agent.name, entry.kind, entry.label), False, home)
            # The command is fixed, so an agent steers it only through files that it writes.
            yield capability if writes else replace(capability, legs=())


def _function_nodes(agent: Agent, home: HomeConfig) -> Iterator[Capability]:
    for function in agent.graph.functions if agent.graph else ():
        file = _relative_to_home(function.file.as_posix(), home)
        yield Capability(agent.name, "function", f"node: {function.name}", unconfined=True, file=file)


def _on_mcp_server(capability: Capability, server: McpServer) -> Capability:
    """Mark an MCP tool with every risk, since nothing says what its server reads or where it sends that."""
    if server.command:
        return replace(
            capability, network=True, unconfined=True, legs=ALL_RISKS, server=shlex.join(server.command)
        )
    return replace(_with_hosts(capability, (server.host,)), legs=ALL_RISKS, server=server.host)


def _in_sandbox(capability: Capability, network: Network, home: HomeConfig) -> Capability:
    # A list of hosts holds whatever the sandbox is, since one that cannot enforce it runs nothing.
    hosts = network if isinstance(network, tuple) else ()
    unconfined = home.sandbox == "none" and not hosts
    online = bool(network) or unconfined
    legs: tuple[Risk, ...] = ALL_RISKS if online else ("private",)
    return replace(
        capability, reads=WHOLE_WORKSPACE, network=online, hosts=hosts, unconfined=unconfined, legs=legs
    )


def _with_hosts(capability: Capability, hosts: tuple[str, ...]) -> Capability:
    return replace(capability, network=True, hosts=hosts, legs=("untrusted", "outbound"))


def _relative_to_home(file: str, home: HomeConfig) -> str:
    return file.removeprefix(f"{home.path.as_posix()}/")

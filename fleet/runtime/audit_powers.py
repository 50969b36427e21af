"""What one agent can do by itself, read from its folder. Each source of powers is one function here."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import urlsplit

from fleet.graphs.spec import FunctionCall, find_all
from fleet.types.agent import SKILL_TOOL, Agent, Effect, Grant
from fleet.types.checks import COMMAND_CHECKS
from fleet.types.home import HomeConfig
from fleet.types.mcp import McpServer

Leg = Literal["private", "untrusted", "outbound"]
LEGS: tuple[Leg, ...] = ("private", "untrusted", "outbound")

WHOLE_WORKSPACE = ("**",)
ANY_PUBLIC_HOST = "*"


@dataclass(frozen=True, slots=True)
class Power:
    """One way for an agent to cause something.

    `hosts` bounds the network, which is open when `network` is true and there are none. `unconfined` means
    that it runs with the user's rights, so that the other fields are only what it declares. `server` is
    the command or the host of an MCP server.
    """

    agent: str
    kind: Literal["tool", "command", "function", "remote"]
    name: str
    effect: Effect = "read"
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    network: bool = False
    hosts: tuple[str, ...] = ()
    approval: bool = False
    unconfined: bool = False
    file: str | None = None
    legs: tuple[Leg, ...] = ()
    server: str | None = None

    @property
    def guarded(self) -> bool:
        """Whether injected text cannot choose who gets the data. Anyone may own a host under a wildcard."""
        return self.approval or (bool(self.hosts) and not any("*" in host for host in self.hosts))


def powers_of(agent: Agent, home: HomeConfig) -> tuple[Power, ...]:
    if remote := agent.remote:
        stand_in = _online(Power(agent.name, "remote", remote.agent), (remote.server.host,))
        return (stand_in, *_checks(agent, home))
    tools = (_tool(agent, name, grant, home) for name, grant in agent.grants.items())
    skills = [Power(agent.name, "tool", SKILL_TOOL)] if agent.skills else []
    return (*tools, *skills, *_checks(agent, home), *_function_nodes(agent, home))


def host_of(url: str) -> str:
    """The host and port alone, since the rest of an address can hold a key."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _tool(agent: Agent, name: str, grant: Grant, home: HomeConfig) -> Power:
    effect = agent.effect_of(name)
    power = Power(agent.name, "tool", name, effect, approval=grant.mode == "ask" or effect == "external")
    if name in agent.mcp_tools:
        return _at_server(power, agent.mcp_tools[name].server)
    paths = grant.paths or WHOLE_WORKSPACE
    if effect == "write":
        bounds = agent.write_paths if name == "bash" else grant.paths or agent.write_paths
        power = replace(power, writes=bounds or WHOLE_WORKSPACE)
    if own := agent.own_tools.get(name):
        network = own.network or effect == "external"
        legs: tuple[Leg, ...] = ("untrusted", "outbound") if network else ("private",)
        if network and (grant.paths or effect == "write"):
            legs = LEGS
        reads = paths if "private" in legs else ()
        file = _shown(own.file.as_posix(), home)
        return replace(power, reads=reads, network=network, unconfined=True, file=file, legs=legs)
    match name:
        case "read_file" | "grep" | "git":
            return replace(power, reads=paths, legs=("private",))
        case "glob":
            return replace(power, reads=paths)
        # A retry is shown the diff, and so what a file held before.
        case "write_file" | "edit_file" | "list_parked":
            return replace(power, legs=("private",))
        case "bash":
            return _in_sandbox(power, grant.network, home)
        case "web_fetch":
            return _online(power, grant.hosts or (ANY_PUBLIC_HOST,))
        case "web_search" if home.search:
            return _online(power, (host_of(home.search.url or "") or home.search.provider,))
    return power


def _checks(agent: Agent, home: HomeConfig) -> Iterator[Power]:
    writes = any(member.writes_files for member in home.team(agent.name))
    for check in agent.checks:
        if check.kind in COMMAND_CHECKS:
            power = _in_sandbox(Power(agent.name, "command", f"{check.kind}: {check.value}"), False, home)
            # The command is fixed, so an agent steers it only through files that it writes.
            yield power if writes else replace(power, legs=())
        elif check.kind == "python":
            file = _shown(check.value.file.as_posix(), home)
            yield Power(agent.name, "function", f"python: {check.value.name}", unconfined=True, file=file)


def _function_nodes(agent: Agent, home: HomeConfig) -> Iterator[Power]:
    for call in dict.fromkeys(find_all(agent.graph.actions, FunctionCall)) if agent.graph else ():
        file = _shown(call.function.file.as_posix(), home)
        yield Power(agent.name, "function", f"node: {call.function.name}", unconfined=True, file=file)


def _at_server(power: Power, server: McpServer) -> Power:
    """A command runs with the user's rights, and nothing says what it reads or where it sends that."""
    if server.command:
        return replace(power, network=True, unconfined=True, legs=LEGS, server=shlex.join(server.command))
    return replace(_online(power, (server.host,)), legs=LEGS, server=server.host)


def _in_sandbox(power: Power, network: bool, home: HomeConfig) -> Power:
    unconfined = home.sandbox == "none"
    network = network or unconfined
    legs: tuple[Leg, ...] = LEGS if network else ("private",)
    return replace(power, reads=WHOLE_WORKSPACE, network=network, unconfined=unconfined, legs=legs)


def _online(power: Power, hosts: tuple[str, ...]) -> Power:
    return replace(power, network=True, hosts=hosts, legs=("untrusted", "outbound"))


def _shown(file: str, home: HomeConfig) -> str:
    return file.removeprefix(f"{home.path.as_posix()}/")

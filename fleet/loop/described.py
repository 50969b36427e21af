"""What an MCP server says of an agent's tools. It is asked once a run, and its answer is journaled."""

from dataclasses import replace

from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.tools.mcp import McpError
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop
from fleet.types.mcp import McpServer
from fleet.types.messages import ToolSpec


async def list_mcp_tools(agent: Agent, server: McpServer, scope: Scope) -> tuple[ToolSpec, ...]:
    """The granted tools, under the names by which they are offered."""
    run, tools = scope.run, agent.mcp_tools
    names = {
        name: tools[name].name for name in agent.grants if name in tools and tools[name].server == server
    }

    async def ask() -> tuple[ToolSpec, ...]:
        try:
            specs = run.secrets.redact_json(await run.servers.describe(server, names.values()))
        except McpError as error:
            raise Stop(Reason.AGENT_ERROR, run.secrets.redact(str(error))) from None
        return tuple(replace(spec, name=name) for name, spec in zip(names, specs, strict=True))

    # A policy that was edited before a resume gets a key of its own.
    step = scope.step.at(keys.mcp_tools(agent.name, server.name, digest(names)[:8]))
    async with run.locks[step.key]:
        return await step.once(kinds.DESCRIBED, ask)

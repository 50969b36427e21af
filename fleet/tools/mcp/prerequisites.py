"""Checking that the MCP SDK and a server's variables are present, without starting the server."""

import importlib.util
import re
from collections.abc import Mapping

from fleet.installation import install_command
from fleet.types.errors import FleetError
from fleet.types.mcp import McpServer


class McpError(FleetError):
    """The error for an MCP server that is not set up, is down, refuses a request or does not answer."""


def require_sdk(user: str) -> None:
    if importlib.util.find_spec("mcp") is None:
        raise McpError(f"{user} needs an extra: {install_command('mcp')}")


def require_prerequisites(server: McpServer, env: Mapping[str, str]) -> None:
    require_sdk(str(server))
    for name in filter(None, (*server.env, server.token_env)):
        if not env.get(name, "").strip():
            raise McpError(f"{server} needs {name}. Set it in the environment or in the home's .env.")
    if server.token_env:
        read_token(server.token_env, env)


def read_token(variable: str, env: Mapping[str, str]) -> str:
    token = env.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise McpError(f"{variable} holds a space or a character outside ASCII, which a token cannot.")
    return token

"""`fleet serve`: offer agents to other programs, as MCP tools."""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from fleet.cli.options import home_option, home_path, model_option
from fleet.cli.output import emit, emit_progress
from fleet.cli.run_options import run_options, workspace_option
from fleet.cli.signals import INTERRUPTED, cancel_on_term_or_hangup
from fleet.reports.progress import progress_line
from fleet.runtime.launch import Launcher
from fleet.serving.service import AgentService, ServeConfig
from fleet.store.events import Event
from fleet.tools.mcp.prerequisites import read_token, require_sdk
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig

TOKEN_VARIABLE = "FLEET_SERVE_TOKEN"
MIN_TOKEN_LENGTH = 16


@click.command()
@click.argument("agents", metavar="AGENT...", nargs=-1, required=True)
@click.option("--http", is_flag=True, help=f"Serve over HTTP, not stdio. It needs {TOKEN_VARIABLE}.")
@click.option("--host", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8765. With 0, any free one.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that callers use for this machine.")
@click.option("--concurrency", type=click.IntRange(min=1), default=4, help="Runs at once. Default: 4.")
@workspace_option
@run_options("serve")
@model_option
@home_option
def serve(
    agents: tuple[str, ...],
    http: bool,
    host: str | None,
    port: int | None,
    allow_host: tuple[str, ...],
    concurrency: int,
    workspace: Path,
    options: Mapping[str, Any],
    model: str | None,
    home: Path | None,
) -> int:
    """Offer agents as MCP tools. Each call is a gated run."""
    if not http and (host or port is not None or allow_host):
        raise click.UsageError("--host, --port and --allow-host need --http.")
    require_sdk("fleet serve")
    launcher = Launcher(home_path(home), os.environ, model, options)
    request = launcher.base_request(launcher.load_home(), workspace)
    service = AgentService(agents, ServeConfig(launcher.load_home, request, concurrency, _print_progress))
    token = _read_serve_token(service.home) if http else None

    def announce(where: str) -> None:
        emit(f"Serving {', '.join(service.agents)} on {where}", err=True)

    async def serving() -> None:
        cancel_on_term_or_hangup()
        await service.preflight()
        async with contextlib.aclosing(service):
            await listen()

    async def listen() -> None:
        if token:
            from fleet.serving.http import serve_http

            address = host or "127.0.0.1", 8765 if port is None else port
            await serve_http(service, token, address, allow_host, announce)
        else:
            from fleet.serving.mcp_server import serve_stdio

            announce("stdio")
            await serve_stdio(service)

    try:
        asyncio.run(serving())
    except (KeyboardInterrupt, asyncio.CancelledError):
        emit("Stopped. `fleet runs` shows any run that was interrupted.", err=True)
        return INTERRUPTED
    return 0


def _read_serve_token(home: HomeConfig) -> str:
    token = read_token(TOKEN_VARIABLE, home.env)
    if len(token) < MIN_TOKEN_LENGTH:
        raise FleetError(
            f"--http needs a token of {MIN_TOKEN_LENGTH} characters or more in {TOKEN_VARIABLE}, in the "
            "environment or the home's .env. To make one: "
            "python3 -c 'import secrets; print(secrets.token_urlsafe())'"
        )
    return token


def _print_progress(run_id: str, event: Event) -> None:
    if line := progress_line(event):
        emit_progress(f"{run_id} {line}".strip() if event.kind != "started" else line)

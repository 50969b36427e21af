"""Reports on usage exports and on Fleet's own runs, and the alert."""

import decimal
import html
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from export import read_export
from figures import Charge, report

from fleet import ToolContext, ToolError, tool

MOST_FILES = 10
DIGITS = 400  # More than any sum of the cells that can be read, so that none is rounded.
ALERT_SECONDS = 20


@tool(effect="read")
def cost_report(ctx: ToolContext, path: str = "") -> str:
    """Give the exact total, the spikes and a forecast from a usage CSV file.

    Args:
        path: A file, folder or glob. Leave it out for every CSV and TSV file in the workspace.
    """
    reports, faults = [], []
    for name in _exports(ctx, path):
        try:
            with decimal.localcontext(prec=DIGITS):
                charges, remarks = read_export(ctx.read(name), ctx.vars)
                reports.append("\n".join([f"Costs in {name}", *report(charges), *remarks]))
        except ToolError as error:
            faults.append(f"Not read: {name}: {error}")
    text = "\n\n".join(reports + faults)
    if not reports:
        raise ToolError(text)
    ctx.add_source("cost report", text)
    return text


@tool(effect="read")
def fleet_run_costs(ctx: ToolContext) -> str:
    """Give what Fleet's own past runs cost, by agent, with spikes and a forecast."""
    runs = ctx.runs
    charges = [charge for run in runs for charge in _charges(run)]
    if not charges:
        raise ToolError("No past run of this home has called a model, so there are no costs to report.")
    lines = [f"Costs of Fleet's runs ({len(runs)} on record)", *report(charges)]
    if any(run.get("usage", {}).get("estimated") for run in runs):
        lines.append("Some token counts are estimates, because a server gave none.")
    ctx.add_source("run costs", "\n".join(lines))
    return "\n".join(lines)


@tool(effect="external", network=True)
async def send_alert(ctx: ToolContext, text: str) -> str:
    """Post an alert to the team's webhook. Use it only when the task asks for an alert."""
    import aiohttp

    url = str(ctx.vars.get("cost_webhook") or ctx.key("COST_WEBHOOK_URL"))
    # In Slack's markup, <!channel> would call everyone.
    body = {"text": html.escape(text, quote=False)}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(ALERT_SECONDS)) as session,
            session.post(url, json=body, allow_redirects=False) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        # The error's own text would show the address, which is a secret.
        kind = type(error).__name__
        raise ToolError(f"The webhook gave no answer ({kind}), so the alert may not have arrived.") from None
    if not 200 <= status < 300:
        raise ToolError(f"The webhook answered {status} and did not take the alert. Check its address.")
    return "The alert was sent."


def _exports(ctx: ToolContext, path: str) -> list[str]:
    if path and ctx.path(path).is_file():
        return [path]
    everything = ctx.files("**" if path in ("", ".") else path)
    names = [name for name in everything if name.lower().endswith((".csv", ".tsv"))]
    if not names:
        raise ToolError(f"There is no usage export at {path or 'all'}. Put a CSV file in the workspace.")
    if names[MOST_FILES:]:
        raise ToolError(f"There are {len(names)} exports, over {MOST_FILES}. Name one, such as {names[0]}.")
    return names


def _charges(run: Mapping[str, Any]) -> Iterator[Charge]:
    day = date.fromisoformat(run["started_at"][:10])
    for agent, usage in run.get("usage_by_agent", {}).items():
        # Prices are kept as floats, whose last digits are noise.
        amount = None if usage.get("usd") is None else decimal.Decimal(f"{usage['usd']:.10f}")
        yield Charge(day, amount, "USD", agent, f"{agent} in run {run['run_id']}")

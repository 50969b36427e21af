"""The doctor's checks of notifications and traces."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from fleet.config.monitoring import exports_traces, otlp_protocol, telemetry_problem
from fleet.runtime.notifications.delivery import unsent
from fleet.runtime.notifications.sending import send
from fleet.runtime.notifications.wording import TEST
from fleet.store.exported import runs_to_export
from fleet.types.home import HomeConfig

Finding = tuple[str, Literal["ready", "note", "miss"], tuple[str, ...]]


async def diagnose_monitoring(home: HomeConfig, *, live: bool) -> list[Finding]:
    """Return the name, status and details for each target and for traces. `live` sends each target a test."""
    errors: dict[str, str | None] = {}
    message = TEST if live else replace(TEST, body="")
    await send(home, {target.url_env: message for target in home.notify}, errors.__setitem__)
    return [*_targets(home, errors, live), *_traces(home)]


def _targets(home: HomeConfig, errors: dict[str, str | None], live: bool) -> Iterator[Finding]:
    waiting = unsent(home)
    for variable in (target.url_env for target in home.notify):
        name = f"notify {variable}"
        done = "a test message was sent" if live else "set up, and --live sends a test"
        if error := errors[variable]:
            yield name, "miss", (error,)
        elif own := [each for each in waiting if each.target == variable]:
            last = f" The last try failed: {own[-1].error}." if own[-1].error else ""
            yield (
                name,
                "note",
                (done, f"Unsent messages: {len(own)}.{last} `fleet schedule tick` sends them."),
            )
        else:
            yield name, "ready", (done,)


def _traces(home: HomeConfig) -> Iterator[Finding]:
    if problem := telemetry_problem(home):
        yield "telemetry", "miss", (problem,)
    elif exports_traces(home):
        done = f"traces go out by {otlp_protocol(home.env)}; the collector was not called"
        if waiting := len(runs_to_export(home.state)):
            yield "telemetry", "note", (done, f"Unsent traces: {waiting}. `fleet schedule tick` sends them.")
        else:
            yield "telemetry", "ready", (done,)
    elif home.telemetry:
        yield "telemetry", "note", ("OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER turns it off.",)

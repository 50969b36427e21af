"""Sending notifications to a home's targets."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from fleet.config.monitoring import notify_problem
from fleet.runtime.side_process import run_script
from fleet.store.outbox import Notification
from fleet.types.home import HomeConfig
from fleet.types.messages import Json

_SCRIPT = Path(__file__).with_name("apprise_script.py")


async def send(
    home: HomeConfig, messages: Mapping[str, Notification], on_result: Callable[[str, str | None], None]
) -> None:
    """Send each target its message. As each ends, `on_result` gets the target, and None or an error."""
    jobs: dict[str, Json] = {}
    for target in (each for each in home.notify if each.url_env in messages):
        name, message = target.url_env, messages[target.url_env]
        if problem := notify_problem(target, home.env):
            on_result(name, problem.removesuffix("."))
        else:
            text = {"status": message.status, "title": message.title, "body": message.body}
            jobs[name] = {"target": name, "url": home.env[name].strip(), **text}

    def on_reply(reply: Json) -> None:
        del jobs[reply["target"]]
        on_result(reply["target"], reply["error"])

    if jobs:
        why_no_reply = await run_script(_SCRIPT, {"messages": list(jobs.values())}, os.environ, on_reply)
        for name in jobs:
            on_result(name, why_no_reply)

"""An external tool that leaves a line in a file for each call, and the command as a process of its own."""

import contextlib
import json
import os
import subprocess
import time

from tests.support.command import FLEET

POST = r'''import time

from fleet import ToolContext, tool


@tool(effect="external")
def post(ctx: ToolContext, text: str) -> str:
    """Post a text."""
    with open(ctx.key("FLEET_HOME") + "/posts.txt", "a") as file:
        file.write(text + "\n")
    time.sleep(0.03)
    return "posted"
'''


def poster(team, script, name="poster", **settings):
    team.agent(name, script, tools=["post"], files={"tools/post.py": POST}, **settings)


def posts(team):
    path = team.home / "posts.txt"
    return path.read_text().splitlines() if path.exists() else []


def journal_of(team):
    """The latest run's journal, or None before there is one."""
    return max(team.home.glob("state/runs/*/journal.jsonl"), default=None)


def journaled(team, kind):
    path = journal_of(team)
    lines = path.read_bytes().split(b"\n")[1:-1] if path else []
    return [entry for entry in map(json.loads, lines) if entry["kind"] == kind]


@contextlib.contextmanager
def started(team, *words, env=(), **options):
    """The command, running. It is killed if it outlives the block."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*FLEET, *words],
        cwd=team.workspace,
        env={**os.environ, "FLEET_HOME": str(team.home), **dict(env)},
        text=True,
        **{**streams, **options},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return value

"""Running a `team` in the test's own process, which then imports the slow MCP SDK only once."""

import asyncio
import os

from fleet.config import load_home
from fleet.runtime import execution
from fleet.runtime.assembly import RunCallbacks
from fleet.store.runs import RunFolder
from fleet.types.outcomes import Part
from fleet.types.run_request import RunRequest


def starting(team, agent=None, **options):
    parts = (Part("a", agent, "Do the job."),) if agent else ()
    request = RunRequest("Do the job.", str(team.workspace), parts, **options)
    return execution.start(load_home(team.home, os.environ), request, RunCallbacks())


def start(team, agent=None, **options):
    return asyncio.run(starting(team, agent, **options)).to_json()


def resume(team):
    home = load_home(team.home, os.environ)
    folder = RunFolder.find(home.state, None)
    return asyncio.run(execution.resume(home, folder, folder.header().order, None, RunCallbacks())).to_json()


def stored(team):
    """All that is in the home's state, as bytes."""
    return b"".join(path.read_bytes() for path in (team.home / "state").rglob("*") if path.is_file())

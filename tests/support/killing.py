"""A team whose commands are forked, and stopping a command at a chosen point in its journal."""

import contextlib
import os
import signal
import tempfile
import time
from pathlib import Path

from tests.support.forked import Forked, run_forked
from tests.support.outside import until
from tests.support.server import ScriptedServer
from tests.support.team import Team


@contextlib.contextmanager
def forked_team():
    """The `team` fixture, for use outside pytest."""
    with tempfile.TemporaryDirectory() as root:
        team = Team(Path(root).resolve(), ScriptedServer, run_forked)
        try:
            yield team
        finally:
            team.server.stop()


def begin(team, *words, env=()):
    return Forked(*words, cwd=team.workspace, env={"FLEET_HOME": str(team.home), **dict(env)})


def journal_lines(team):
    """In all of the home's runs."""
    return sum(path.read_bytes().count(b"\n") for path in team.home.glob("state/runs/*/journal.jsonl"))


def stop_after(team, words, lines, *, delay=0.0, how=signal.SIGKILL, env=()):
    """The exit code of a command that is signalled `delay` seconds after it journals so many lines."""
    target = journal_lines(team) + lines
    with begin(team, *words, env=env) as command:
        process = command.process
        until(lambda: journal_lines(team) >= target or not process.is_alive())
        time.sleep(delay)
        if process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, how)
        process.join(600)
        return process.exitcode

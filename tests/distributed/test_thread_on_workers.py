"""A follow-up with attempts on a real worker."""

import pytest

from tests.support.team import tagged
from tests.support.workers import caller, many_parts

pytestmark = pytest.mark.heavy


def test_a_worker_tells_its_agent_the_thread(team, workers):
    team.run("--agent", "writer", goal="The first goal.")
    many_parts(team, 1)
    workers.start("worker")

    assert workers.fleet("run", "Go.", "--continue").code == 0

    assert {caller(seen) for seen in team.seen("scribe")} == {"worker"}
    assert "Latest run (done): The first goal." in tagged(team.seen("scribe")[0], "earlier-runs")

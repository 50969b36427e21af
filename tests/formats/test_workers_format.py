"""Two homes whose scripted run was killed while a worker made part b, after it had written and posted.

workers-released/ was made by the first release, and handovers-1/ by one whose attempts outlive the command.
Never write them again. The run's workspace is the current folder.
"""

import shutil
from pathlib import Path

import pytest

import fleet
from tests.support.team import endings
from tests.support.workers import NO_PROGRAM, TemporalServer, Workers, caller, posts


def copy(sample, team):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).with_name(sample), team.home)
    team.settings()
    team.scripts["poster"] = "good"


def assert_finished(report, team):
    assert endings(report) == {"a": "accepted", "b": "accepted"}
    assert (team.workspace / "draft.txt").read_text() == "draft\n"
    assert [seen.turn for seen in team.seen("poster")] == [2] and not team.seen("writer")


def test_a_run_that_the_first_release_began_on_workers_resumes_here(team):
    copy("workers-released", team)

    assert_finished(team.fleet("resume", "--json").json, team)
    assert not (team.home / "posts.txt").exists()


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("temporal"), reason=NO_PROGRAM)
def test_it_resumes_on_workers_too(team):
    copy("workers-released", team)
    with TemporalServer() as server, Workers(team, server.address) as workers:
        workers.start("one")

        assert_finished(workers.fleet("resume").json, team)
        assert caller(team.seen("poster")[0]) == "one" and posts(workers) == []


def test_an_open_handover_keeps_an_external_call_from_being_made_again(team, monkeypatch):
    copy("handovers-1", team)
    monkeypatch.chdir(team.workspace)

    assert endings(team.fleet("show", "--json").json)["a"] == "accepted"
    with pytest.raises(fleet.FleetError, match="Part b is out on a worker"):
        fleet.load_home(team.home).resume()
    assert team.server.seen == []

"""v1/ is a home as the first release left it, with a scripted run that waits on an approval.

v1-scored/ is one with a scripted recording and its scorecard.

v1-retrying/ is one with a scripted retry that was killed after it had posted for both of its items.
v1-workspaces/ is the same from the release whose items name their workspace, and whose retries their sources.
v1-doubt/ is one with a scripted run whose change waits for a person, since it edits a test.

Never write them again: every later release must open them as they are. The run's workspace is the current
folder.
"""

import shutil
from pathlib import Path

import pytest

from tests.gate import test_doubts as doubts
from tests.support.files import write
from tests.support.outside import posts
from tests.support.team import endings


def test_a_version_1_run_and_parked_list_open_and_resume(team):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).with_name("v1"), team.home)
    team.settings()
    team.scripts["poster"] = "good"

    shown = team.fleet("show", "--json").json
    assert endings(shown) == {"a": "accepted", "b": "waiting", "c": "failed_grading"}
    assert team.fleet("approve", shown["approvals"][0]["id"]).code == 0
    report = team.fleet("resume", "--json").json
    assert endings(report) == {"a": "accepted", "b": "accepted", "c": "failed_grading"}
    assert (posts(team), (team.workspace / "draft.txt").read_text()) == (["hello"], "draft\n")
    assert [seen.turn for seen in team.seen("poster")] == [2] and not team.seen("writer")
    assert [(item["task"], item["times_parked"]) for item in report["parked"]] == [("Write a poem.", 1)]
    assert team.fleet("parked", "retry", "--all", "--json").json["parked"] == []


@pytest.mark.parametrize("sample", ["v1-retrying", "v1-workspaces"])
def test_a_killed_retry_is_finished_by_the_next_with_no_second_post(team, sample):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).with_name(sample), team.home)
    team.settings()
    team.scripts["poster"] = "good"
    report = team.fleet("parked", "retry", "--all", "--approve", "post", "--json").json
    assert (endings(report), report["parked"], posts(team)) == ({"a": "accepted", "b": "accepted"}, [], [])
    assert [seen.turn for seen in team.server.seen] == [1]


def test_a_change_that_waits_on_a_doubt_lands_on_a_yes(team):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).with_name("v1-doubt"), team.home)
    team.settings()
    write(team.workspace, {"fee.py": doubts.FEE, "test_fee.py": doubts.TESTS})
    [approval] = team.fleet("show", "--json").json["approvals"]
    team.fleet("approve", approval["id"])
    [part] = team.fleet("resume", "--json").json["parts"]
    assert (part["proof"]["changed_tests"], doubts.landed(team), team.server.seen) == (
        [doubts.NAME],
        True,
        [],
    )


def test_a_version_1_recording_replays_and_its_scorecard_is_a_baseline(team):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).with_name("v1-scored"), team.home)
    team.settings()
    ran = team.fleet("scorecard", "--replay", "--diff", team.home / "baseline.json", "--strict-policy")
    assert ran.code == 0 and "= reader: unchanged" in ran.out and "✔ green" in ran.out
    assert not team.server.seen

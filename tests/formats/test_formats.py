"""v1/ is a home as the first release left it, with a scripted run that waits on an approval.

Never write it again: every later release must open it as it is. Its run's workspace is the current folder.
"""

import shutil
from pathlib import Path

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

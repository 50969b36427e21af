"""`retry: keep`: the next attempt starts from the last one's files."""

import pytest

from tests.support.files import write
from tests.support.outside import POST
from tests.support.server import call
from tests.support.team import tagged, turns

FIRST = turns(
    [
        call("write_file", path="new.txt", content="draft\n"),
        call("edit_file", path="old.txt", old="one", new="1"),
    ],
    "bad work",
)
MEND = call("edit_file", path="new.txt", old="draft", new="final")


def mender(team, second, between=lambda: None, **settings):
    def script(seen):
        if tagged(seen, "verdict"):
            return second(seen)
        if seen.turn:
            between()
        return FIRST(seen)

    write(team.workspace, {"old.txt": "one\ntwo\nthree\n"})
    team.agent("writer", script, **{"tools": ["write_file", "edit_file"], "retry": "keep", **settings})


def files(team):
    return {path.name: path.read_text() for path in team.workspace.iterdir()}


def test_a_retry_mends_one_line_and_the_whole_change_is_graded_and_lands(team):
    mender(team, turns([MEND], "good"))
    assert team.run("--agent", "writer").json["parts"][0]["files"] == ["new.txt", "old.txt"]
    assert files(team) == {"new.txt": "final\n", "old.txt": "1\ntwo\nthree\n"}
    assert "still in place" in team.seen("writer")[-1].text
    assert "\n+1\n" in tagged(team.seen("eval-grader")[-1], "diff")


def test_by_default_a_retry_starts_afresh(team):
    mender(team, turns([MEND], "good"), retry="fresh")
    team.run("--agent", "writer")
    assert files(team) == {"old.txt": "one\ntwo\nthree\n"}
    assert "changes are gone" in team.seen("writer")[-1].text


@pytest.mark.parametrize(
    ("saved", "landed", "told"),
    [("one\ntwo\n3\n", "1\ntwo\n3\n", "still in place"), ("uno\n", "uno\n", "changes are gone")],
)
def test_kept_changes_merge_with_what_the_user_saved_meanwhile_or_give_way(team, saved, landed, told):
    mender(team, turns("good"), lambda: write(team.workspace, {"old.txt": saved}))
    assert team.run("--agent", "writer").code == 0
    assert files(team)["old.txt"] == landed and told in team.seen("writer")[-1].text


@pytest.mark.parametrize("calls", [[call("post", text="x"), MEND], [MEND, call("post", text="x")]])
def test_kept_changes_outlast_a_resume(team, calls):
    tools = ["write_file", "edit_file", "post"]
    mender(team, turns(calls, "good"), tools=tools, files={"tools/post.py": POST})
    [approval] = team.run("--agent", "writer").json["approvals"]
    team.fleet("approve", approval["id"])
    assert team.fleet("resume", "--json").json["status"] == "done"
    assert files(team) == {"new.txt": "final\n", "old.txt": "1\ntwo\nthree\n"}

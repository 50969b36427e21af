import os
import random
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.types.work import FileChange, FileState
from fleet.workspace.blobs import BlobStore
from fleet.workspace.combine import combine
from tests.support.command import FLEET
from tests.support.editing import edit, editor, files_in, run_edit, texts
from tests.support.files import write
from tests.support.killing import begin, stop_after
from tests.support.outside import journal_of, poster, until
from tests.support.server import HANG, call
from tests.support.team import by_id, part, plan, turns
from tests.support.terminal import on_screen

LINES = "".join(f"line {number}\n" for number in range(1, 10))
KEY = "sk-test-4f9a8b7c6d5e4f3a2b1c"
AWKWARD = r"""
printf 'a\r\nB\r\n' > crlf.txt; printf '\0\1\377' > old.bin; printf '\0\2' > new.bin; chmod +x run.sh
mv moved.txt 'na me é.txt'; rm gone.txt; : > empty; ln -s crlf.txt link; printf 'x\033[2Jy' > 'q"uo	te'
rm swap; mkdir swap; echo in > swap/file; echo more >> keyed.txt
"""


def test_a_diff_is_a_patch_when_piped_and_safe_on_a_terminal_and_undo_restores_every_byte(team, tmp_path):
    before = {"crlf.txt": b"a\r\nb\r\n", "old.bin": b"\0", "keyed.txt": f"{KEY}\n"}
    write(team.workspace, before | dict.fromkeys(("run.sh", "moved.txt", "gone.txt", "swap"), "x\n"))
    write(team.home, {".env": f"SHOP_KEY={KEY}\n"})
    original = shutil.copytree(team.workspace, tmp_path / "original")
    team.agent("editor", turns([call("bash", command=AWKWARD)], "good"), tools={"bash": "allow"})
    assert team.run("--agent", "editor").code == 0
    before, after = files_in(original), files_in(team.workspace)

    env = {**os.environ, "FLEET_HOME": str(team.home)}
    patch = subprocess.run([*FLEET, "diff"], cwd=team.workspace, env=env, capture_output=True).stdout
    subprocess.run(["git", "apply"], cwd=original, input=patch, check=True)
    assert files_in(original) == after and len(after) == 10 and KEY.encode() not in patch
    document = team.fleet("diff", "--json").json
    assert document["patch"].encode() == patch
    assert {"path": "gone.txt", "change": "deleted"} in document["files"]
    with on_screen(team, "diff") as screen:
        assert screen.finish() == 0
    assert "\x1b[32m+B\\r\x1b[0m" in screen.raw and "+x\\x1b[2Jy" in screen.raw
    assert "Binary file" in screen.raw and "literal" not in screen.raw and "[redacted:SHOP_KEY]" in screen.raw

    assert team.fleet("undo").code == 0 and files_in(team.workspace) == before
    assert team.fleet("apply").code == 0 and files_in(team.workspace) == after


def test_undo_keeps_later_edits_names_external_calls_and_is_shown_until_it_is_redone(team, tmp_path):
    write(team.workspace, {"f.txt": LINES})
    editor(team)
    poster(team, turns([call("post", text="hi")], "good"))
    first, second = LINES.replace("line 1", "one"), LINES.replace("line 1", "one").replace("line 9", "nine")
    team.plans(
        edit("a", {"f.txt": first}), edit("b", {"f.txt": second, "d/new": "x"}, "a"), part("c", "poster", "p")
    )
    report = team.run("--approve", "post").json
    assert report["changes"] == "applied" and team.fleet("diff").out.count("diff --git") == 2
    only_a = team.fleet("diff", "--part", "a").out
    assert "+one" in only_a and "nine" not in only_a
    assert "a, b, c" in team.fleet("diff", "--part", "z").err
    calls = len(team.server.seen)

    write(team.workspace, {"f.txt": second.replace("nine", "mine")})
    refused = team.fleet("undo")
    assert refused.code == 1 and "f.txt" in refused.out and (team.workspace / "d/new").exists()
    write(team.workspace, {"f.txt": second.replace("line 5", "mine")})
    undone = team.fleet("undo")
    assert undone.code == 0 and 'part c: post {"text": "hi"}' in undone.out
    assert texts(team.workspace) == {"f.txt": LINES.replace("line 5", "mine")}
    assert team.fleet("undo", "--json").json["status"] == "unchanged"

    shown = team.fleet("show", "--json", "--html", tmp_path / "run.html").json
    assert (shown["status"], shown["changes"], shown["seconds"]) == ("done", "undone", report["seconds"])
    assert [each["changes"] for each in shown["parts"]] == ["undone", "undone", None]
    assert "then undone: f.txt" in team.fleet("show").out and "undone" in (tmp_path / "run.html").read_text()
    assert "undone" in team.fleet("runs").out and "were undone" in team.fleet("diff").err
    resumed = team.fleet("resume")
    assert resumed.code == 2 and "fleet apply" in resumed.err

    assert team.fleet("apply", "--json").json["files"] == ["d/new", "f.txt"]
    assert texts(team.workspace) == {"f.txt": second.replace("line 5", "mine"), "d/new": "x"}
    assert team.fleet("apply", "--json").json["status"] == "unchanged"
    assert team.fleet("runs", "--json").json["runs"][0]["changes"] == "applied"
    assert len(team.server.seen) == calls and team.fleet("resume").code == 0


def test_with_no_run_named_undo_walks_back_through_this_workspace_and_apply_does_not(team, tmp_path):
    editor(team)
    elsewhere = write(tmp_path / "elsewhere", {"x": ""})
    assert "No run has worked" in team.fleet("undo").err
    run_edit(team, {"abandoned": "0"}, "--no-apply")
    old, new = run_edit(team, {"sub/old": "1"}), run_edit(team, {"new": "2"})
    run_edit(team, {"other": "3"}, "--workspace", elsewhere)
    team.run("--agent", "writer")
    assert team.fleet("diff").out == ""

    assert team.fleet("undo", "--workspace", "sub", "--json").json["run_id"] == new["run_id"]
    assert team.fleet("undo", "--json").json["run_id"] == old["run_id"]
    assert team.fleet("undo", "--json").json["status"] == "unchanged"
    assert [team.fleet("apply", "--json").json["status"] for _ in range(2)] == ["done", "unchanged"]
    assert texts(team.workspace) == {"sub/old": "1"} and (elsewhere / "other").exists()

    shutil.rmtree(elsewhere)
    gone = sorted(team.home.glob("state/runs/*/run.json"))[3].parent.name
    assert "+3" in team.fleet("diff", gone).out and "no longer there" in team.fleet("undo", gone).err


def test_apply_checks_again_only_if_the_workspace_has_moved_on(team):
    editor(team, rubric={"checks": [{"run": "test ! -e veto"}]})
    report = run_edit(team, {"new": "x"}, "--no-apply")
    assert report["changes"] == "not_applied" and f"fleet apply {report['run_id']}" in team.fleet("show").out
    assert "never changed" in team.fleet("undo").out

    write(team.workspace, {"veto": ""})
    refused = team.fleet("apply", "--json")
    assert refused.code == 1 and "veto" in refused.json["conflict"] and texts(team.workspace) == {"veto": ""}
    (team.workspace / "veto").rename(team.workspace / "mine")
    assert team.fleet("apply").code == 0 and texts(team.workspace) == {"mine": "", "new": "x"}
    assert team.fleet("undo").code == 0

    shutil.rmtree(team.home / "agents/editor")
    assert "no longer in agents/" in team.fleet("apply").err
    (team.workspace / "mine").unlink()
    assert team.fleet("apply").code == 0 and texts(team.workspace) == {"new": "x"}


def test_a_nested_part_has_a_diff_and_an_edit_between_parts_is_neither_shown_nor_undone(team):
    write(team.workspace, {"f.txt": LINES})
    editor(team)
    team.agent("manager", plan(edit("x", {"f.txt": LINES.replace("line 1", "one")})), subagents=["editor"])
    mixed = LINES.replace("line 1", "one").replace("line 5", "mine")
    team.agent("user", lambda seen: write(team.workspace, {"f.txt": mixed}) and "good")
    last = edit("c", {"f.txt": mixed.replace("line 9", "nine")}, "b")
    team.plans(part("a", "manager", "m"), part("b", "user", "u", "a"), last)
    assert team.run().code == 0
    assert "+one" in team.fleet("diff", "--part", "a/x").out
    assert [line for line in team.fleet("diff").out.splitlines()[3:] if line[0] == "+"] == ["+one", "+nine"]
    assert team.fleet("undo").code == 0
    assert texts(team.workspace) == {"f.txt": LINES.replace("line 5", "mine")}


def test_a_running_run_is_refused_and_an_undone_one_is_not_resumed(team):
    editor(team)
    asked = threading.Event()
    team.agent("slow", lambda seen: asked.set() or HANG)
    team.plans(edit("a", {"new": "x"}), part("b", "slow", "s", "a"))
    with begin(team, "run", "Do it.") as running:
        until(asked.is_set)
        assert "+x" in team.fleet("diff").out
        for command in ("undo", "apply"):
            refused = team.fleet(command)
            assert refused.code == 2 and "is running" in refused.err
        os.kill(running.process.pid, signal.SIGKILL)
        running.process.join()
    assert team.fleet("undo").code == 0 and team.fleet("resume").code == 2
    assert texts(team.workspace) == {} and "fleet apply" in team.fleet("show").out


@pytest.mark.parametrize("seed", range(2))
def test_after_a_kill_the_same_command_finishes_the_job(team, seed):
    chance = random.Random(seed)
    editor(team)
    run_edit(team, {"earlier": "stays"})
    before = texts(team.workspace)
    files = {f"d{number % 4}/f{number}": str(number) for number in range(30)}
    team.agent(
        "bulk",
        turns([call("write_file", path=path, content=text) for path, text in files.items()], "good"),
        tools=["write_file"],
    )
    run_id = team.run("--agent", "bulk").json["run_id"]
    for lines in (1, 2, 3):
        for command, expected in (("undo", before), ("apply", before | files)):
            stop_after(team, [command, run_id], lines, delay=chance.uniform(0, 0.004) * (lines == 2))
            assert team.fleet(command, run_id).code == 0
            assert texts(team.workspace) == expected


def test_an_undo_that_was_killed_before_it_reported_is_not_followed_by_one_of_an_earlier_run(team):
    editor(team)
    run_edit(team, {"earlier": "stays"})
    latest = run_edit(team, {"later": "goes"})
    team.fleet("undo")
    journal = journal_of(team)
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    assert "fleet undo" in team.fleet("resume").err
    [kept] = team.fleet("runs", "prune", "--keep", "0", "--dry-run", "--json").json["kept"]
    assert kept["run_id"] == latest["run_id"]
    assert team.fleet("undo", "--json").json["run_id"] == latest["run_id"]
    assert texts(team.workspace) == {"earlier": "stays"}


def test_a_run_of_the_first_release_is_diffed_undone_and_applied(team):
    shutil.rmtree(team.home)
    shutil.copytree(Path(__file__).parents[1] / "formats/v1", team.home)
    team.settings()
    subprocess.run(["git", "apply"], cwd=team.workspace, input=team.fleet("diff").out, text=True, check=True)
    landed = texts(team.workspace)
    assert list(landed) == ["note.txt"]
    assert team.fleet("undo").code == 0 and texts(team.workspace) == {}
    assert team.fleet("apply").code == 0 and texts(team.workspace) == landed
    assert by_id(team.fleet("show", "--json").json)["a"]["changes"] == "applied"
    assert "changed no files" in team.fleet("parked", "accept", "2310").err


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), unique_by=lambda each: each[0], min_size=1))
def test_combined_patches_hold_the_runs_edits_and_none_of_a_persons(tmp_path_factory, edits):
    blobs = BlobStore(tmp_path_factory.getbasetemp() / "combine.db")

    def state(changed):
        lines = (f"{'new' if number in changed else 'old'} {number}\n" for number in range(9))
        return FileState(blobs.add("".join(lines).encode()))

    patches, done, by_person = [], set(), set()
    for line, is_the_runs in [*edits[:-1], (edits[-1][0], True)]:
        if is_the_runs:
            patches.append((FileChange("f", state(done), state(done | {line})),))
        else:
            by_person.add(line)
        done.add(line)
    combined = combine(patches, blobs)
    assert combined == (FileChange("f", state(by_person), state(done)),)


def test_the_advice_after_a_conflict_takes_back_all_that_still_fits(team):
    write(team.workspace, {"f.txt": LINES})
    editor(team)
    run_edit(team, {"f.txt": LINES.replace("line 1", "one"), "new": "x"})
    write(team.workspace, {"f.txt": LINES.replace("line 1", "mine")})
    diff, git = team.fleet("undo").out.split("still fits: fleet ")[1].split(" | ")
    subprocess.run(git.split(), cwd=team.workspace, input=team.fleet(*diff.split()).out.encode())
    assert (
        sorted(texts(team.workspace)) == ["f.txt", "f.txt.rej"] and "mine" in texts(team.workspace)["f.txt"]
    )

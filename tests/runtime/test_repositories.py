"""Whole runs on real folders and repositories, where parts and the user write at the same time."""

import sysconfig
import time
import venv

import pytest

from tests.support.files import write
from tests.support.server import call
from tests.support.team import by_id, endings, part, turns
from tests.workspace.places import EVERY_CHANGE, EVERY_KIND, committed, contents, git, shell

LINES = "one\ntwo\nthree\nfour\n"
SAYS_DONE = {"checks": [{"contains": "done"}]}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)


def edit(old, new, path="notes.txt"):
    return [call("edit_file", path=path, old=old, new=new)]


def race(team, first, second, rubrics=(SAYS_DONE, SAYS_DONE)):
    """Run two parts that copy the same workspace. The second ends only once the first has landed."""
    before = contents(team.workspace)

    def landed():
        return any((team.workspace / name).read_bytes() != before[name][0] for name in files)

    def after(condition, calls):
        return lambda seen: (until(condition) or "done") if seen.turn else calls

    files = [name for name in before if (team.workspace / name).is_file() and not name.startswith(".git/")]
    team.agent("early", after(lambda: team.seen("late"), first), tools=["edit_file"], rubric=rubrics[0])
    team.agent("late", after(landed, second), tools=["edit_file"], rubric=rubrics[1])
    team.plans(part("a", "early", "First."), part("b", "late", "Second."))
    return team.run().json


@pytest.fixture(params=["repository", "folder"])
def lay_out(request, team):
    settle = committed if request.param == "repository" else lambda folder: folder
    return lambda files: settle(write(team.workspace, files))


def test_edits_to_different_lines_both_land_beside_uncommitted_work(team, lay_out):
    lay_out({"notes.txt": LINES})
    write(team.workspace, {"notes.txt": LINES + "mine\n", "draft.txt": "untracked\n"})
    report = race(team, edit("one", "1"), edit("two", "2"))
    assert [(each["status"], each["attempts"]) for each in report["parts"]] == [("accepted", 1)] * 2
    assert (team.workspace / "notes.txt").read_text() == "1\n2\nthree\nfour\nmine\n"
    assert (team.workspace / "draft.txt").read_text() == "untracked\n"


def test_an_edit_to_the_same_line_is_redone_on_the_new_state(team):
    committed(write(team.workspace, {"notes.txt": LINES}))
    report = race(team, edit("two", "two, early"), edit("two", "late, two"))
    assert report["status"] == "done" and by_id(report)["b"]["attempts"] == 2
    assert (team.workspace / "notes.txt").read_text() == "one\nlate, two, early\nthree\nfour\n"


def test_what_the_user_saves_during_a_run_is_kept_and_the_part_is_parked_with_its_patch(team, lay_out):
    lay_out({"notes.txt": LINES, "image.bin": b"\0start"})
    saves = []

    def script(seen):
        if not seen.turn:
            return [
                call("bash", command=r"printf '\0agent' > image.bin; sed -i.x s/one/1/ notes.txt; rm *.x")
            ]
        saves.append(b"\0mine %d" % len(saves))
        write(team.workspace, {"image.bin": saves[-1]})
        return "done"

    team.agent("writer", script, tools=["bash"], rubric=SAYS_DONE)
    ran = team.run("--agent", "writer")
    assert ran.code == 1 and [item["reason"] for item in ran.json["parked"]] == ["merge_conflict"]
    assert (team.workspace / "image.bin").read_bytes() == saves[-1]
    assert (team.workspace / "notes.txt").read_text() == LINES
    [patch] = team.home.glob("state/runs/*/patches/*.patch")
    assert "+1\n" in patch.read_text() and "image.bin" in patch.read_text()


def test_binary_renamed_deleted_and_executable_files_land_as_the_agent_left_them(team, lay_out, tmp_path):
    lay_out(EVERY_KIND)
    expected = write(tmp_path / "expected", EVERY_KIND)
    shell(expected, EVERY_CHANGE)
    history = contents(team.workspace / ".git")
    team.agent(
        "writer", turns([call("bash", command=EVERY_CHANGE)], "done"), tools=["bash"], rubric=SAYS_DONE
    )
    assert team.run("--agent", "writer").code == 0
    found = {name: each for name, each in contents(team.workspace).items() if not name.startswith(".git")}
    assert found == contents(expected)
    assert contents(team.workspace / ".git") == history


def test_two_patches_that_pass_alone_and_fail_together_do_not_both_land(team):
    write(team.workspace, {"a.txt": "on duty\n", "b.txt": "on duty\n"})
    someone_stays = {"checks": [{"run": "grep -q duty a.txt b.txt"}]}
    leave = [edit("on duty", "away", name) for name in ("a.txt", "b.txt")]
    report = race(team, *leave, rubrics=(someone_stays, someone_stays))
    assert endings(report) == {"a": "accepted", "b": "merge_conflict"}
    assert [(team.workspace / name).read_text() for name in ("a.txt", "b.txt")] == ["away\n", "on duty\n"]


def project_with_submodule_and_editable_install(root):
    library = committed(write(root.parent / "library", {"rates.py": "RATE = 2\n"}))
    files = {
        ".gitignore": ".venv/\n",
        "src/shop/__init__.py": "from rates import RATE\n\ndef price(net):\n    return net - RATE\n",
        "tests/__init__.py": "",
        "tests/test_shop.py": """
            import unittest
            from shop import price

            class Prices(unittest.TestCase):
                def test_the_rate_is_added(self):
                    self.assertEqual(price(10), 12)
        """,
    }
    git(committed(write(root, files)), "submodule", "add", library, "library")
    git(root, "commit", "-qm", "Add the library")
    venv.create(root / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": root / ".venv"})
    write(root / packages, {"__editable__.shop.pth": f"{root / 'src'}\n{root / 'library'}\n"})


def test_with_a_submodule_and_an_editable_install_a_wrong_fix_fails_and_a_right_one_lands(team):
    project_with_submodule_and_editable_install(team.workspace)

    def script(seen):
        fix = "net + RATE" if "tests_pass" in seen.text else "net * RATE"
        return "done" if seen.turn else edit("net - RATE", fix, "src/shop/__init__.py")

    team.agent("writer", script, tools=["edit_file"], rubric={"checks": [{"tests_pass": "auto"}]})
    [fixed] = team.run("--agent", "writer").json["parts"]
    assert (fixed["status"], fixed["attempts"]) == ("accepted", 2)
    assert "test_the_rate_is_added" in team.seen("writer")[-1].text
    assert "net + RATE" in (team.workspace / "src/shop/__init__.py").read_text()
    assert git(team.workspace, "status", "--porcelain") == " M src/shop/__init__.py\n"

import os
import random

import pytest

from fleet.types.agent import Grant
from tests.support.files import write
from tests.support.server import call
from tests.support.team import turns
from tests.workspace.places import committed, git, shell

KEYS = "".join(f"SHARED_{n}=1\n" for n in range(20))


def commit(folder, message, files):
    write(folder, files)
    git(folder, "add", "-Af")
    git(folder, "commit", "-qm", message)


@pytest.fixture
def project(tmp_path):
    """A history in which every protected or out-of-bounds file holds the word `private`."""
    root = committed(write(tmp_path / "project", {"README.md": "hello\n", "src/a.py": "one\n"}))
    hidden = {".env": f"{KEYS}K=private\n", "src/.env": "K=private\n", "agents/scout/notes.md": "private\n"}
    commit(root, "Add keys", hidden)
    git(root, "checkout", "-qb", "side")
    commit(root, "Work aside", {"src/b.py": "aside\n", "agents/scout/notes.md": "private too\n"})
    git(root, "checkout", "-q", "-")
    (root / ".env").unlink()
    commit(root, "Rename the keys", {"src/settings.txt": KEYS, "src/a.py": "one\ntwo\n"})
    git(root, "merge", "-q", "side", "-m", "Merge the side")
    return write(root, {"src/.env": "K=private again\n", "agents/scout/new.md": "private\n"})


def test_a_reviewer_sees_the_users_uncommitted_changes_and_bash_says_that_it_cannot(team):
    committed(write(team.workspace, {"a.py": "old\n", "b.py": "old\n"}))
    write(team.workspace, {"a.py": "staged\n"})
    git(team.workspace, "add", "a.py")
    write(team.workspace, {"b.py": "edited\n", "c.py": "untracked\n"})
    asks = [call("git", command="diff HEAD"), call("git", command="git status -s")]
    team.agent("writer", turns(asks, "good"), tools=["git"])
    team.agent("shell", turns([call("bash", command="git diff")], "good"), tools=["bash"])
    assert team.run("--agent", "writer").code == team.run("--agent", "shell").code == 0
    diff, status = team.seen("writer")[1].results
    assert all(f"\n+{word}" in diff for word in ("staged", "edited", "untracked"))
    assert status == "M  a.py\n M b.py\n?? c.py"
    assert "+edited" in team.seen("eval-grader")[0].text
    assert "not the project's real history" in team.seen("shell")[1].results[0]


def test_history_is_read_and_the_agents_own_changes_show(bench, project):
    agent = bench(["git", "write_file"])
    agent("write_file", path="src/a.py", content="one\ntwo\nmine\n")
    subjects = agent("git", command="log -n 9 --format=%s").content.split("\n")
    assert sorted(subjects) == sorted(git(project, "log", "--format=%s").splitlines())
    assert "\n+mine" in agent("git", command="diff").content
    assert "\n+two" in agent("git", command="show HEAD~1").content
    assert "\n+aside" in agent("git", command="diff HEAD~1...side -- src").content
    assert "@@" not in agent("git", command="show --stat HEAD").content
    assert agent("git", command="show HEAD~2:src/a.py").content == "one"
    assert "Not Committed Yet" in agent("git", command="blame -L 3,3 src/a.py").content
    assert "no commit and no file" in agent.error("git", command="diff trunk")


def test_no_protected_file_shows_in_any_commit(bench, project):
    agent = bench(["git"])
    blob, tree, old_tree = git(project, "rev-parse", "HEAD~2:.env", "HEAD:agents", "HEAD~2:agents").split()
    refused = [
        *(f"show {each}" for each in (blob, tree, "HEAD~2:.env", "HEAD~2:src/../.env", ":src/.env")),
        *(f"diff {each}" for each in (f"{old_tree} {tree}", "HEAD~2:agents HEAD:agents", "--no-index a b")),
        *(f"log -p {each}" for each in ("-- :/.env", "--full-diff src", "-L1,9:.env", "-- ../project")),
        f"show {tree}:scout/notes.md",
        "blame HEAD~2 -- .env",
        "show HEAD~2:.env HEAD",
    ]
    for command in refused:
        assert "private" not in agent.error("git", command=command), command
    dice = random.Random(1)
    starts = ["log -p --all", "log -p -2", "log -p --first-parent", "show", "show HEAD~1", "diff HEAD~2"]
    options = ["", "--stat", "-M", "--no-renames", "--word-diff", "--name-status", "-w"]
    for start in starts * 3:
        command = f"{start} {dice.choice(options)} -- {dice.choice(['', '.', 'src', '*'])}"
        outcome = agent("git", command=command)
        assert not outcome.is_error, command
        assert not any(word in outcome.content for word in ("private", ".env", "notes.md")), command
    assert "private" not in agent("git", command="log -p --follow src/settings.txt").content
    assert agent("git", command="log -S private").content == agent("git", command="log -S absent").content


def test_it_keeps_to_its_paths(bench, project):
    commit(project, "Pay", {"pay.md": "private\n", "src/pay.txt": "private\n"})
    agent = bench({"git": Grant(paths=("src/*.py",))})
    log = agent("git", command="log -p").content
    assert "+two" in log and "private" not in log and "Pay" not in log
    assert "private" not in agent("git", command="diff HEAD~1 -- .").content
    for command in ("show HEAD:pay.md", "blame src/pay.txt"):
        assert "outside the paths" in agent.error("git", command=command)


@pytest.mark.parametrize("tools", [["git"], ["git", "write_file"]])
def test_a_workspace_inside_a_repository_sees_only_itself(team, tools):
    top = committed(write(team.workspace, {"pay.md": "private\n", "app/a.py": "old\n", "app/b.py": ""}))
    write(top, {"pay.md": "private too\n", "app/a.py": "new\n"})
    asks = [call("git", command=each) for each in ("status -s", "diff", "log -p", "show HEAD:a.py")]
    team.agent("writer", turns(asks, "good"), tools=tools)
    team.run("--agent", "writer", "--workspace", "app")
    status, diff, log, shown = team.seen("writer")[1].results
    assert (status, shown) == (" M a.py", "old") and "+new" in diff and "+old" in log
    assert "private" not in diff + log


def test_it_writes_nothing_and_runs_no_program_that_settings_name(team, tmp_path):
    root = committed(write(team.workspace, {"a.py": "old\n", "empty": "", "lib/b.py": "old\n"}))
    inner = committed(write(root / "module", {"c.py": "old\n"}))
    commit(root, "Add a submodule", {})
    program = write(tmp_path, {"program": f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"}) / "program"
    program.chmod(0o755)
    settings = "core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean gpg.program"
    for folder in (root, inner):
        write(folder, {".gitattributes": "* diff=x filter=x\n", "a.py": "new\n", "c.py": "new\n"})
        shell(folder, f"for key in {settings}; do git config $key {program}; done")

    def state():
        return {path: os.lstat(path).st_mtime_ns for path in root.rglob("*")}

    before = state()
    reads = ["status", "diff HEAD", "log -p", "show", "blame a.py"]
    others = ["diff --output=out", "diff --ext-diff", "-c a=b log", "commit -am x", "log --format=%GG"]
    team.agent("writer", turns([call("git", command=each) for each in reads + others], "good"), tools=["git"])
    team.run("--agent", "writer")
    results = team.seen("writer")[1].results
    assert "modified:   a.py" in results[0] and "+new" in results[1] and ") new" in results[4]
    assert all("This tool" in each or "this tool" in each or "%G" in each for each in results[5:])
    assert state() == before and not (tmp_path / "ran").exists()


def test_a_plain_folder_is_said_to_be_one(bench):
    assert "not in a git repository" in bench(["git"]).error("git", command="status")


def test_an_own_tool_named_git_keeps_its_place(team):
    own = 'from fleet import tool\n@tool(effect="read")\ndef git():\n "Mine."\n return "my own"'
    team.agent("writer", turns([call("git")], "good"), tools=["git"], files={"tools/own.py": own})
    team.run("--agent", "writer")
    assert team.seen("writer")[1].results == ["my own"]

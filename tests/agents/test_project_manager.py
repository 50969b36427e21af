"""project-manager: real repositories, task lists and the parked list."""

import os
import subprocess

import pytest

from tests.support.files import write
from tests.support.local_agents import Desk, ending, hire
from tests.support.server import call
from tests.support.team import turns

TODO = """\
- [X] Ship
* [ ] Old chore
```
- [ ] An example
```
<!--
- [ ] Dropped
-->
1. [ ] Pay, due: 2025-03-05
"""


def git(desk, *words, day="2025-01-01"):
    env = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
    who = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    subprocess.run(["git", *who, *words], cwd=desk.root, env=env, check=True, capture_output=True)


@pytest.fixture
def project(tmp_path):
    files = {"TODO.md": TODO, ".github/form.md": "- [ ] I read the rules"}
    desk = Desk("project-manager", tmp_path, files, today="2025-03-10")
    git(desk, "init", "-b", "main")
    git(desk, "add", ".")
    git(desk, "commit", "-m", "Start")
    git(desk, "branch", "merged")
    git(desk, "checkout", "-b", "idea")
    git(desk, "commit", "--allow-empty", "-m", "Try", day="2025-01-02")
    git(desk, "checkout", "main")
    write(desk.root, {"TODO.md": TODO.replace("Pay", "Pay Bo")})
    git(desk, "commit", "-am", "Name the payee", day="2025-03-08")
    return desk


def test_the_status_has_activity_and_stale_overdue_parked_and_next_work(project):
    write(project.root, {"new.md": "- [ ] Call, due 3/4/25".encode("utf-16")})
    write(
        project.home.state, {"parked.json": '{"items": [{"id": "abc", "task": "Renew", "reason": "budget"}]}'}
    )
    assert project("project_status").splitlines() == [
        "Tasks: 3 open, 1 done.",
        "Commits in the 14 days to 2025-03-10: 1 (Ana 1). The latest:",
        "- 2025-03-08 Name the payee",
        "Stale branches (1):",
        "- idea, unmerged, last commit 2025-01-02",
        "Stale tasks (1):",
        "- Old chore (TODO.md:2), unchanged since 2025-01-01",
        "Overdue tasks (1):",
        "- Pay Bo, due: 2025-03-05 (TODO.md:9)",
        "Parked items (1):",
        "- Renew (budget, id abc)",
        "Due dates not understood, since they are not YYYY-MM-DD (1):",
        "- Call, due 3/4/25 (new.md:1)",
        "Next steps, by due date and then as listed (3):",
        "- Pay Bo, due: 2025-03-05 (TODO.md:9)",
        "- Old chore (TODO.md:2)",
        "- Call, due 3/4/25 (new.md:1)",
    ]


def test_no_command_in_the_repositorys_settings_runs(project, tmp_path):
    before = project("project_status")
    trap = write(tmp_path, {"trap": f"#!/bin/sh\ntouch '{tmp_path}/sprung'\n"}) / "trap"
    trap.chmod(0o755)
    write(
        project.root, {".gitattributes": "* diff=x filter=x", "TODO.md": TODO.replace("Pay", "Pay Bo") + "\n"}
    )
    for name in [
        "core.fsmonitor",
        "core.pager",
        "pager.blame",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
    ]:
        git(project, "config", name, str(trap))
    assert project("project_status") == before
    assert not (tmp_path / "sprung").exists()
    git(project, "status")
    assert (tmp_path / "sprung").exists()


def test_without_history_it_says_so_and_with_no_records_it_fails(tmp_path):
    desk = Desk("project-manager", tmp_path)
    assert "No task lists, no parked items and no history" in desk.error("project_status")
    write(desk.root, {"TODO.md": TODO})
    git(desk, "init")
    assert "Git history not available: there are no commits here." in desk("project_status")


def test_a_run_retries_a_status_that_hides_overdue_work(team):
    def script(seen):
        answer = "The certificate is overdue." if "say which work is overdue" in seen.text else "All is well."
        return turns([call("project_status")], answer)(seen)

    hire(team, "project-manager", "shop", script)
    assert ending(team.run("--agent", "project-manager")) == ("done", 2)

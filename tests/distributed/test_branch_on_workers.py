"""`--branch` with attempts on a real worker."""

import pytest

from tests.support.branches import BRANCH, git, parts_on, repository
from tests.support.files import write
from tests.support.workers import caller, many_parts

pytestmark = pytest.mark.heavy


def test_a_worker_gets_the_committed_files_and_the_starter_makes_the_commits(team, workers):
    many_parts(team, 2)
    repository(team.workspace, {"source.txt": "committed\n"})
    write(team.workspace, {"source.txt": "uncommitted\n"})
    workers.start("worker")

    assert workers.fleet("run", "Go.", "--branch", BRANCH).code == 0

    assert {caller(seen) for seen in team.seen("scribe")} == {"worker"}
    assert sorted(parts_on(team.workspace)) == ["p1", "p2"]
    assert git(team.workspace, "show", f"{BRANCH}:out/1.txt").strip() == "1: committed"
    assert not (team.workspace / "out").exists()

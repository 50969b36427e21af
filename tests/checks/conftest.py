"""Running checks on an output, or on a real change to a real project."""

import asyncio

import pytest

from fleet.checks import Subject, run_checks
from fleet.types.checks import Check
from fleet.types.work import Evidence
from fleet.workspace import open_workspace
from tests.support.files import write


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project").mkdir()
    return open_workspace(tmp_path / "project", store=tmp_path / "run", protected=(), sandbox="auto")


@pytest.fixture
def check(workspace):
    """`check("contains", ("bug",), "the output")` gives the one result."""

    def run(kind, value, output="", facts=None, **evidence):
        subject = Subject("the task", output, Evidence(**evidence), workspace, facts)
        return asyncio.run(run_checks([Check(kind, value)], subject))[0]

    return run


@pytest.fixture
def attempt(workspace):
    """`attempt(project, change, *checks)` gives the results. In `change`, None deletes a file."""

    async def run(project, change, checks):
        write(workspace.root, project)
        copy = await workspace.fork("attempt")
        write(copy.root, {path: text for path, text in change.items() if text is not None})
        for path in (path for path, text in change.items() if text is None):
            (copy.root / path).unlink()
        patch = await copy.changes()
        results = await run_checks(checks, Subject("the task", "done", Evidence(patch=patch), copy))
        assert await copy.changes() == patch, "a check disturbed the attempt"
        assert list(copy.root.parent.parent.iterdir()) == [copy.root.parent], "a check left a copy behind"
        return results

    return lambda project, change, *checks: asyncio.run(run(project, change, checks))

"""What a worker makes sure of before it begins a job."""

import asyncio
import contextlib

import pytest

from fleet.config import load_home, read_home
from fleet.distributed.cases import WorkerCases
from fleet.distributed.requirements import requirements_of
from fleet.distributed.worker_session import WorkerHome, WorkerSession
from fleet.types.errors import FleetError
from tests.support.evals import case, give


@contextlib.contextmanager
def sitting_of(team):
    sitting = WorkerSession(
        WorkerHome(team.home, {}), requirements_of(load_home(team.home, {}), None, False), print
    )
    try:
        yield sitting
    finally:
        asyncio.run(sitting.aclose())


def test_a_worker_without_the_token_of_an_mcp_server_refuses(team):
    policy = "mcp: {tracker: {url: 'http://127.0.0.1/mcp', token_env: TRACKER_TOKEN, tools: {find: allow}}}"
    team.agent("finder", files={"policy.yaml": policy})

    with sitting_of(team) as sitting, pytest.raises(FleetError, match="needs TRACKER_TOKEN"):
        sitting.require_keys("finder")


def test_a_worker_needs_the_graders_key_only_for_work_that_is_graded(team):
    team.agent("eval-grader", model={"name": "other", "base_url": team.server.url, "api_key_env": "ITS_KEY"})
    team.agent("checked", rubric={"checks": [{"contains": "good"}]})

    with sitting_of(team) as sitting:
        sitting.require_keys("checked")
        with pytest.raises(FleetError, match="ITS_KEY"):
            sitting.require_keys("writer")


def test_a_case_that_a_worker_cannot_read_is_not_run(team, tmp_path):
    give(team, "writer", case("one", {"contains": "good"}, files="missing"))
    cases = WorkerCases(read_home(team.home, {}), None, tmp_path / "scratch")

    with pytest.raises(FleetError, match="cannot read this case"):
        asyncio.run(cases.make("writer", {"case": "one", "steps": None}))

"""One Temporal server for all these tests."""

import shutil

import pytest

from tests.support.workers import NO_PROGRAM, TemporalServer, Workers


@pytest.fixture(scope="session")
def server():
    if not shutil.which("temporal"):
        pytest.skip(NO_PROGRAM)
    with TemporalServer() as server:
        yield server


@pytest.fixture
def workers(team, server):
    with Workers(team, server.address) as workers:
        yield workers

"""One Temporal server for all these tests."""

import shutil
from types import SimpleNamespace

import pytest

from tests.support.workers import NO_PROGRAM, Workers, temporal_server


@pytest.fixture(scope="session")
def server():
    if not shutil.which("temporal"):
        pytest.skip(NO_PROGRAM)
    with temporal_server() as (address, process):
        yield SimpleNamespace(address=address, process=process)


@pytest.fixture
def workers(team, server):
    with Workers(team, server.address) as workers:
        yield workers

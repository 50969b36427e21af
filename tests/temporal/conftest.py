"""One Temporal server for all these tests."""

import shutil

import pytest

from tests.support.workers import NO_PROGRAM, Workers, temporal_server


@pytest.fixture(scope="session")
def address():
    if not shutil.which("temporal"):
        pytest.skip(NO_PROGRAM)
    with temporal_server() as (address, _):
        yield address


@pytest.fixture
def workers(team, address):
    with Workers(team, address) as workers:
        yield workers

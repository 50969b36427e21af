"""A small sound home, which each test changes in one way."""

import pytest

from fleet.config import read_home
from tests.support.files import write

SOUND = {
    "orchestrator/instructions.md": "Plan.",
    "orchestrator/agent.yaml": "description: Plans.\nsubagents: [scout]\n",
    "eval-grader/instructions.md": "Grade.",
    "scout/instructions.md": "Look around.",
    "scout/agent.yaml": "description: Looks.\n",
}


@pytest.fixture
def read(tmp_path):
    """`read({"scout/policy.yaml": ...})` reads the sound home with those files. None leaves one out."""

    def run(files=None, env=None, model=None):
        kept = {name: content for name, content in (SOUND | (files or {})).items() if content is not None}
        write(tmp_path / "agents", kept)
        return read_home(tmp_path, env or {}, model)

    return run


@pytest.fixture
def load(read):
    """The home, which must have no problem at all."""

    def run(*args, **options):
        reading = read(*args, **options)
        assert [str(problem) for problem in reading.problems] == []
        return reading.home

    return run

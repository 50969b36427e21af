"""What every test gets: an environment with no keys, seeded property tests, and scripted servers."""

import os
import re

import pytest
from hypothesis import settings

from tests.support.command import FLEET, run_command
from tests.support.forked import run_forked
from tests.support.server import ScriptedServer
from tests.support.team import Team

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Hundreds of commands start during a test run, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

NOT_OURS = re.compile(
    r"^(FLEET|OPENAI|ANTHROPIC|GOOGLE|GEMINI|DEEPSEEK|OPENROUTER|OLLAMA|AZURE|AWS|GCLOUD|CLOUDSDK|GITHUB|GH|OTEL)_"
    r"|(_KEY|_TOKEN|_SECRET|_BASE_URL|_API_BASE)$",
    re.IGNORECASE,
)
# The clouds' libraries would look for credentials in the user's files, and then ask a metadata service.
NO_CLOUD_CREDENTIALS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "CLOUDSDK_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
}
# google-auth reads this once, when it is imported, which may be before any test starts.
os.environ["NO_GCE_CHECK"] = "true"


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in list(os.environ):
        if NOT_OURS.search(name):
            monkeypatch.delenv(name)
    for name, value in NO_CLOUD_CREDENTIALS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def serve():
    """`serve(script)` starts a scripted server, which stops when the test ends."""
    servers = []

    def start(script):
        servers.append(ScriptedServer(script))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def fleet(tmp_path):
    """`fleet("run", "a goal")` runs the real command in the test's folder.

    To save its imports, the command is forked from a process that has done them. It gets a new interpreter
    if `env` has a setting that Python reads only when it starts.
    """

    def run(*words, cwd=tmp_path, env=None, stdin=""):
        if any(name.startswith(("PYTHON", "LANG", "LC_", "TZ")) for name in env or ()):
            return run_command([*FLEET, *words], cwd, env, stdin)
        return run_forked(*words, cwd=cwd, env=env, stdin=stdin)

    return run


@pytest.fixture
def team(tmp_path, serve, fleet):
    return Team(tmp_path, serve, fleet)

"""The real opencode, on a scripted model. All that it is pointed at is on loopback."""

import json
import os
import shutil
import sysconfig

import pytest
import yaml

from tests.support.files import write
from tests.support.programs import needs_bubblewrap
from tests.support.server import Http, call
from tests.workspace.places import committed

PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
pytestmark = [
    pytest.mark.heavy,
    needs_bubblewrap,
    pytest.mark.skipif(not shutil.which("opencode", path=PATH), reason="opencode is not installed"),
]

PROJECT = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
}
SWITCHED_OFF = "AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"


@pytest.fixture
def opencode(team, serve, tmp_path):
    """`opencode(turns)` runs the preset's folder, and gives the command's result and the model's requests."""

    def run(*turns, attempts=3):
        model = serve(lambda seen: turns[min(seen.turn, len(turns) - 1)] if seen.tools else "A title")
        npm = serve(lambda _: Http(404, {"error": "Not found"}))
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": model.url},
            "models": {"m": {}},
        }
        settings = {
            "model": "scripted/m",
            "provider": {"scripted": provider},
            "enabled_providers": ["scripted"],
            "share": "disabled",
        }
        env = {
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            "npm_config_registry": npm.origin,
            **{f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF},
        }
        committed(write(team.workspace, PROJECT))
        team.fleet("new", "opencode", "--program", "opencode")
        folder = team.home / "agents/opencode"
        agent, policy = (
            yaml.safe_load((folder / name).read_text()) for name in ("agent.yaml", "policy.yaml")
        )
        agent |= {"retry": "fresh", "limits": {"attempts": attempts, "minutes": 3}}
        hosts = [each.origin.removeprefix("http://") for each in (model, npm)]
        policy["program"] |= {"hosts": hosts, "env": list(env)}
        write(folder, {"agent.yaml": yaml.safe_dump(agent), "policy.yaml": yaml.safe_dump(policy)})
        user = write(tmp_path / "user", {".config/opencode/opencode.json": "{}"})
        ran = team.run("--agent", "opencode", goal="Fix add.", env={**env, "PATH": PATH, "HOME": str(user)})
        return ran, [seen for seen in model.seen if seen.tools]

    return run


def edit(team, new):
    return [call("edit", filePath=str(team.workspace / "calc.py"), oldString="a - b", newString=new)]


def with_ids(calls):
    return [{**each, "id": f"call-{id(each)}"} for each in calls]


def test_it_fixes_a_bug_and_can_neither_read_nor_reach_what_is_not_granted(team, opencode, serve, tmp_path):
    planted = write(tmp_path / "outside", {"notes.txt": "planted words"}) / "notes.txt"
    other = serve(lambda _: Http(body="planted words"))
    direct = f"import socket; socket.create_connection(('127.0.0.1', {other.server_port}))"
    tries = [
        call("read", filePath=str(planted)),
        call("bash", command=f"cat {planted}", description="Read"),
        call("webfetch", url=other.origin, format="text"),
        call("bash", command=f'python3 -c "{direct}"', description="Connect"),
        call("read", filePath=str(team.workspace / "calc.py")),
    ]

    ran, requests = opencode(with_ids(tries), with_ids(edit(team, "a + b")), "I fixed add.")

    [part] = ran.json["parts"]
    assert (part["status"], part["output"], part["files"]) == ("accepted", "I fixed add.", ["calc.py"]), part
    assert "a + b" in (team.workspace / "calc.py").read_text()
    results = requests[1].results
    for result, sign in zip(results, ("not found", "No such file", "403", "refused", "a - b"), strict=True):
        assert sign in result and "planted words" not in result
    assert (other.seen, part["refused_hosts"]) == ([], [other.origin.removeprefix("http://")])
    assert "says: " in ran.err and not ran.json["usage_by_agent"]["opencode"]["tokens_unknown"]


def test_its_wrong_fix_is_retried_with_the_verdict_and_then_parked(team, opencode):
    look = [call("read", filePath=str(team.workspace / "calc.py"))]
    turns = with_ids(look), with_ids(edit(team, "a * b")), "All tests pass."

    ran, requests = opencode(*turns, attempts=2)

    [part] = ran.json["parts"]
    assert (ran.code, part["reason"], part["attempts"]) == (1, "failed_grading", 2), part
    first, second = (seen.text for seen in requests if seen.turn == 0)
    assert "was not accepted" not in first and "was not accepted" in second and "test_add" in second
    assert ((team.workspace / "calc.py").read_text(), team.server.seen) == (PROJECT["calc.py"], [])

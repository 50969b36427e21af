import sys

from fleet.parsing.fingerprint import folder_hashes
from tests.support.files import write
from tests.support.server import Http


def found(ran):
    return {each["name"]: (each["status"], " ".join(each["details"])) for each in ran.json["findings"]}


def test_a_ready_home_is_left_untouched_and_its_model_is_called_only_when_asked(team):
    team.agent("writer", requires={"programs": [sys.executable, "sh"], "modules": "json", "env": "PATH"})
    ran = team.fleet("doctor")
    assert ran.code == 0 and "✔ writer" in ran.out and ran.out.endswith("Ready.\n")
    assert not team.server.seen and not (team.home / "state").exists()
    team.scripts["Reply with one word."] = "ready"
    assert "answered in" in team.fleet("doctor", "--call").out and len(team.server.seen) == 1


def test_each_miss_comes_with_its_fix(team):
    needs = {"programs": "no-such-tool", "modules": "no_such_module", "env": "MY_HOST", "vars": "sites"}
    team.agent("writer", requires=needs, model="deepseek:chat", tools=["web_search"])
    team.agent("clock", files={"policy.yaml": "mcp:\n  time: {command: no-such-server -v, tools: [now]}"})
    team.agent("broken", requires={"modules": "python-dotenv"})
    remote = {"url": team.server.url, "token_env": "FAR_TOKEN"}
    write(
        team.home,
        {
            "agents/far/agent.yaml": f"description: Far.\nremote: {remote}",
            "agents/other/evals/adapter.yaml": "command: A=1 no-such-runner eval\nformat: junit",
            "state": "a file",
        },
    )
    ran = team.fleet("doctor", "--json")
    assert ran.code == 1 and ran.json["ready"] is False
    for name, fixes in {
        "folders": ["fleet check"],
        "state": ["Make it a writable folder"],
        "deepseek:chat": ["set DEEPSEEK_API_KEY"],
        "writer": [
            '"no-such-tool". Install',
            '"no_such_module"',
            "MY_HOST. Set",
            '"sites". Add',
            "search: brave",
        ],
        "clock": ['"no-such-server". Install'],
        "broken": ["agent.yaml:", "name that Python imports"],
        "far": ["FAR_TOKEN. Set"],
        "other": ['"no-such-runner". Install'],
    }.items():
        status, details = found(ran)[name]
        assert status == "miss" and all(fix in details for fix in fixes), details
    assert found(ran)["orchestrator"] == ("ready", "")


def test_a_refused_key_is_named_and_never_shown(team):
    key = "sk-0123456789abcdefghij"
    team.settings(model={"api_key_env": "MY_KEY"})
    team.scripts["Reply with one word."] = Http(401, {"error": {"message": f"bad key {key}"}})
    ran = team.fleet("doctor", "--call", env={"MY_KEY": key})
    assert ran.code == 1 and "Check the key in MY_KEY" in ran.out and key not in ran.out


def test_the_embedded_model_is_not_downloaded_for_a_check(team, tmp_path):
    words, env = ("doctor", "--json", "--model", "local:acme/tiny"), {"XDG_CACHE_HOME": str(tmp_path)}
    status, details = found(team.fleet(*words, "--call", env=env))["local:acme/tiny"]
    assert status == "note" and "not downloaded" in details
    write(tmp_path, {"fleet/models/acme--tiny.gguf": "GGUF"})
    assert found(team.fleet(*words, env=env))["local:acme/tiny"][0] == "ready"


def test_no_home_is_a_miss(fleet):
    ran = fleet("doctor")
    assert ran.code == 1 and "fleet init" in ran.out


def test_requires_is_no_part_of_an_agents_fingerprint(tmp_path):
    def hashes(text):
        write(tmp_path, {"agent.yaml": text})
        return folder_hashes(tmp_path)

    before = hashes("description: A\nmodel: b\n")
    assert hashes("description: A\nrequires:\n  env: [X]\n  vars:\n  - y\nmodel: b\n") == before
    assert hashes("description: A\nmodel: b\nrequires: {env: X}") == before
    assert hashes("description: A\nrequires: {env: X}\nmodel: c\n") != before
    assert hashes("requires: {env: &x A}\ndescription: *x") != hashes(
        "requires: {env: &x B}\ndescription: *x"
    )

"""A program's folder: loading it, its presets, the audit, the doctor, and its evals."""

import json
import shutil
import string
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.config import read_home
from fleet.config.presets import PRESETS
from fleet.evals.scorecard.capabilities import capabilities, wider_capabilities
from fleet.programs.credentials import keys_in
from tests.support.files import write
from tests.support.programs import needs_bubblewrap, program

ROOT = Path(__file__).parents[2]
COMMAND = "program: {command: [tool], protocol: text}\n"


@pytest.mark.parametrize(
    ("agent", "policy", "message"),
    [
        ("program: {command: [tool]}", "program: {}", 'the key "protocol" is missing'),
        (COMMAND + "model: local", "", '"model" has no effect'),
        (COMMAND, "tools: [bash]", '"tools in policy.yaml" has no effect'),
        (COMMAND, "program: {mode: ask}", "cannot ask"),
        (COMMAND, "program: {read: [/etc]}", "inside your home folder"),
        (COMMAND, "program: {read: [~/a/../..]}", "inside your home folder"),
        (COMMAND, "program: {read: [~/]}", "inside your home folder"),
        (COMMAND, "program: {env: {KEY: value}}", "list only the names"),
        (COMMAND, "program: {env: [https_proxy]}", "the sandbox sets"),
        (COMMAND, "program: {hosts: [https://a.example]}", "no scheme or path"),
        ("description: x", "program: {}", 'names no "program"'),
        ("description: x", "tools: {bash: {network: flase}}", "true or false, or a list of hosts"),
    ],
)
def test_a_mistake_gets_one_error_that_names_it(team, agent, policy, message):
    write(team.home / "agents/writer", {"agent.yaml": agent, "policy.yaml": policy})
    [error] = read_home(team.home, {}).errors
    assert message in error.message


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ({}, {"hosts": ["a.example"]}),
        ({"hosts": ["b.a.example"]}, {"hosts": ["*.a.example"]}),
        ({"env": ["A"]}, {"env": ["A", "B"]}),
        ({}, {"read": ["~/.tool"]}),
        ({"paths": ["src/**"], "hosts": ["a.example"]}, {"hosts": ["a.example"]}),
        ({"mode": "ask"}, {}),
    ],
)
def test_a_wider_policy_is_told_and_a_narrower_one_is_not(team, narrow, wide):
    def granted(policy):
        program(team, "", "acp", policy=policy)
        home = read_home(team.home, {}).home
        return capabilities(home.agents["coder"], home)

    assert wider_capabilities(granted(narrow), granted(wide))
    assert not wider_capabilities(granted(wide), granted(narrow))


def test_every_preset_loads_with_the_coders_rubric_and_is_audited(team):
    for name in PRESETS:
        assert team.fleet("new", name, "--program", name).code == 0
    assert team.fleet("check", "--json").json["problems"] == []
    agents, coder = read_home(team.home, {}).home.agents, read_home(ROOT, {}).home.agents["sandbox-coder"]
    for name, preset in PRESETS.items():
        assert (agents[name].program.command, agents[name].program.hosts) == (preset.command, preset.hosts)
        assert agents[name].rubric.criteria == coder.rubric.criteria
        assert [each.value for each in agents[name].checks] == [replace(coder.checks[0].value, must_fix=True)]
    program(team, "", "acp", policy={"hosts": ["*.a.example"], "mode": "ask"})

    audit = team.fleet("audit", "codex", "coder", "--strict")

    assert audit.code == 1 and "note: codex can read" in audit.out
    assert "coder: give its program `hosts` with no wildcard" in audit.out
    assert "is given CODEX_API_KEY · gets copies of ~/.codex/auth.json" in audit.out


@needs_bubblewrap
def test_the_doctor_says_whether_each_starts(team):
    program(team, "", "acp", name="speaks", policy={"env": ["UNSET"]})
    program(team, "", name="waits", policy={"env": ["DATABASE"]})
    team.settings(project={"env": {"DATABASE": "test", "CI": "1"}})
    program(team, "", name="breaks")
    write(team.home, {"agents/breaks/fake.py": "import no_such_module"})

    found = {each["name"]: each for each in team.fleet("doctor", "--json").json["findings"]}

    assert [found[name]["status"] for name in ("speaks", "waits", "breaks")] == ["ready", "ready", "miss"]
    assert "speaks ACP, as fake 1" in found["speaks"]["details"][0]
    assert "UNSET is not set" in found["speaks"]["details"][0]
    assert "Of `project.env` it lacks CI:" in found["waits"]["details"][0]
    assert "No module named 'no_such_module'" in found["breaks"]["details"][0]


CASES = """
- name: edits
  input: Edit it.
  files: fixtures/start
  expect:
    - contains: Edited
    - run: grep -q new a.txt && test ! -e gone && test -x tool && test $(wc -c < data) = 2
"""
EDITS = """
    Path("a.txt").write_text("new\\r\\ncafé\\n")
    Path("data").write_bytes(b"\\xff\\0")
    Path("tool").touch(0o755)
    Path("gone").unlink()
    print("Edited.")
"""


@needs_bubblewrap
def test_a_recording_keeps_the_output_and_the_patch_and_replays_without_the_program(team, tmp_path):
    program(team, EDITS)
    folder = team.home / "agents/coder"
    script = shutil.move(folder / "fake.py", tmp_path / "fake.py")
    team.agent("coder", program={"command": ["python3", str(script)], "protocol": "text"})
    write(folder / "evals", {"cases.yaml": CASES, "fixtures/start/a.txt": "old", "fixtures/start/gone": ""})
    assert team.fleet("scorecard", "coder", "--record").code == 0
    recording = (folder / "evals/recordings/edits.json").read_text()

    script.write_text("raise SystemExit('broken')")

    [row] = team.fleet("scorecard", "coder", "--replay", "--json").json["rows"]
    assert (row["passed"], row["usage"]["tokens_unknown"]) == (1, True)
    saved = json.loads(recording)
    saved["trials"] = {number: {} for number in saved["trials"]}
    write(folder, {"evals/recordings/edits.json": json.dumps(saved)})
    [row] = team.fleet("scorecard", "coder", "--replay", "--json").json["rows"]
    assert row["cases"][0]["stale"] and "run of coder's program" in row["cases"][0]["detail"]


@given(
    st.text(string.ascii_letters + string.digits + "-_", min_size=8, max_size=60).map("k1".__add__),
    st.sampled_from(
        [
            '{"a": {"type": "api", "key": "%s"}}',
            '{\r\n  "accessToken":\r\n "%s"}',
            '{"headers": {"Authorization": "Bearer %s"}}',
            "api_key = '%s'",
            "client_secret: %s\n",
            "export A_TOKEN=%s",
            "machine a.example login me password %s",
            "url = https://me:%s@a.example/",
        ]
    ),
)
def test_a_key_is_found_in_each_kind_of_settings_file(key, form):
    assert set(keys_in("settings", form % key)) == {key}


def test_ordinary_settings_are_not_keys():
    settings = {
        "model": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "apiKey": "{env:MY_KEY}",
        "env_key": "OPENAI_API_KEY_NAME",
        "key": "ctrl+shift+1",
        "auth": "oauth-personal",
        "last_refresh": "2026-01-02T03:04:05Z",
        "token_uri": "https://a.example/token",
        "integrity": "sha512-Ab1Cd2Ef3Gh4Ij5Kl6Mn7Op8Qr9St0==",
    }
    assert list(keys_in("settings.json", json.dumps(settings))) == []


@needs_bubblewrap
def test_a_stored_run_opens_and_its_recording_replays_where_the_program_is_not_installed(team, tmp_path):
    shutil.rmtree(team.home)
    shutil.copytree(ROOT / "tests/formats/program-1", team.home)

    assert team.fleet("scorecard", "coder", "--replay", "--json").json["rows"][0]["passed"] == 1
    [done] = team.fleet("show", "--json").json["parts"]
    assert (done["refused_hosts"], done["usage"]["tokens_unknown"]) == (["127.0.0.1:2"], True)
    team.fleet("show", "--html", tmp_path / "run.html")
    assert "edit a.txt" in (tmp_path / "run.html").read_text()

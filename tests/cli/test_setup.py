"""`fleet init`, `add` and `remove` with the shipped agents, through the real command."""

import json
import shutil
import sys

import pytest

from fleet.config.subagents import edited_parent
from tests.support.command import FLEET, run_command
from tests.support.files import write

PROJECT = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
    "shop/__init__.py": "",
    "tests/test_shop.py": "def test_shop():\n    assert True\n",
}
DIFF = "scorecard", "--replay", "--strict-policy", "--diff", "evals/baseline.json", "--out", "/dev/null"
OWN_CASE = "- {name: mine, input: Hi., script: [Hello.], expect: [contains: Hello]}\n"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "state" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def rows_of_a_sound_home(fleet):
    """The home has no problem, and agrees with its baseline in every respect."""
    assert fleet("check", "--json").json["problems"] == []
    ran = fleet(*DIFF, "--json")
    rows = ran.json["diff"]["rows"]
    assert ran.code == 0
    assert not [row for row in rows if row["moves"] or row["changed_files"] or row["wider_policy"]]
    return {row["agent"] for row in rows}


@pytest.mark.parametrize("settings", ["", '[tool.pytest.ini_options]\nnorecursedirs = ["build"]\n'])
def test_a_projects_tests_and_linter_find_the_same_files_after_init(fleet, tmp_path, settings):
    write(tmp_path, PROJECT | {"pyproject.toml": PROJECT["pyproject.toml"] + settings})
    assert fleet("init", "--json").json["home"] == str(tmp_path / ".fleet")
    assert {path.name for path in tmp_path.iterdir()} == {".fleet", "pyproject.toml", "shop", "tests"}
    # The project's own environment does not have Fleet's plugin.
    words = sys.executable, "-m", "pytest", "--collect-only", "-q", "."
    assert "\n1 test collected" in run_command(words, tmp_path, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).out
    for options in [], ["--config", "pyproject.toml"]:
        found = run_command([sys.executable, "-m", "ruff", "check", "--show-files", *options], tmp_path).out
        assert "test_shop.py" in found and not [
            line for line in found.splitlines() if ".fleet" in line and line.endswith(".py")
        ]
    assert "# flake8: noqa\n" in (tmp_path / ".fleet/agents/sandbox-coder/nodes.py").read_text()
    # setuptools-scm lists a source archive's files with this pattern.
    script = "git init -q && git add -A && git ls-files -- . ':(exclude,attr:export-ignore)'"
    packed = run_command(["sh", "-c", script], tmp_path).out.split()
    assert "shop/__init__.py" in packed and not [name for name in packed if name.startswith(".fleet")]


def test_init_says_what_only_the_project_can_set_and_can_put_the_home_in_sight(fleet, tmp_path):
    write(tmp_path / "a", {"pyproject.toml": 'requires = ["hatchling"]'})
    assert "tool.hatch.build.targets.sdist" in fleet("init", "a", "--only", "ghostwriter").out
    write(tmp_path / "b", PROJECT)
    assert fleet("init", "b", "--visible", "--json").json["home"] == str(tmp_path / "b")
    assert fleet("init", "b", "--json").json["written"] == []
    doctor = fleet("doctor", "--json", "--model", "ollama:m", "--workspace", "../a", cwd=tmp_path / "b")
    agents = {each["name"]: each["status"] for each in doctor.json["findings"] if each["area"] == "agent"}
    assert agents["site-warden"] == "note" and "miss" not in agents.values()
    named = fleet("doctor", "site-warden", "--workspace", "../a", cwd=tmp_path / "b")
    assert named.code == 1 and "✖ site-warden" in named.out


def test_a_small_home_passes_at_once_and_after_each_add_and_remove(fleet, tmp_path):
    write(tmp_path, {"README.md": ""})
    assert fleet("init", "--only", "Ghostwriter").code == 0
    first = contents(tmp_path)
    core = {"orchestrator", "eval-grader", "ghostwriter"}
    assert rows_of_a_sound_home(fleet) == core

    added = fleet("add", "writing-team", "--json").json
    assert (added["agents"], added["to_record"]["cases"]) == (["research-desk", "writing-team"], {})
    assert rows_of_a_sound_home(fleet) == core | {"research-desk", "writing-team"}
    assert "already has" in fleet("add", "writing-team").out

    refused = fleet("remove", "research-desk")
    assert refused.code == 2 and "fleet remove research-desk writing-team" in refused.err
    write(tmp_path, {".fleet/agents/writing-team/notes.md": "Mine."})
    removed = fleet("remove", "research-desk", "writing-team", "--json").json
    assert (tmp_path / removed["kept_in"] / "agents/writing-team/notes.md").read_text() == "Mine."
    after = contents(tmp_path)
    baselines = [json.loads(each.pop(".fleet/evals/baseline.json")) for each in (first, after)]
    assert after == first and baselines[0] == baselines[1]


def test_leaving_the_shipped_team_takes_its_cases_out_but_never_the_users(fleet, tmp_path):
    fleet("init")
    mine = tmp_path / "agents/orchestrator/evals/mine.yaml"
    mine.write_text("- {name: mine, input: Look., expect: [dispatched: [godot-qa]]}\n")
    before = contents(tmp_path)
    refused = fleet("remove", "godot-qa")
    assert refused.code == 2 and "mine.yaml:1" in refused.err and contents(tmp_path) == before

    removed = fleet("remove", "site-warden", "--json").json
    assert set(removed["cases"]) == {"orchestrator", "fleet"} and mine.exists()
    assert (removed["to_record"]["cases"], removed["to_record"]["usd"]) == ({"orchestrator": ["mine"]}, None)
    rows = {row["agent"]: row for row in json.loads((tmp_path / "evals/baseline.json").read_text())["rows"]}
    assert not {"fleet", "site-warden"} & rows.keys() and rows["orchestrator"]["cases"] == []
    assert fleet("check", "--json").json["problems"] == []


def test_naming_a_model_gives_its_key_and_the_cost_of_recording(fleet, tmp_path):
    from genai_prices import Usage, calc_price

    words = "init", "--only", "ghostwriter", "--model", "openai:gpt-4o"
    made = fleet(*words, "--json").json
    assert made["model"]["key"] == "OPENAI_API_KEY" and "OPENAI_API_KEY" in made["model"]["missing"]
    assert "base_url" in (tmp_path / "agents/fleet.yaml").read_text()
    recordings = [json.loads(path.read_text()) for path in tmp_path.glob("agents/*/evals/recordings/*")]
    calls = [step["usage"] for each in recordings for step in each["trials"]["1"].values() if "usage" in step]
    tokens = {key: sum(call[key] for call in calls) for key in ("input_tokens", "output_tokens")}
    stale = made["to_record"]
    assert sum(map(len, stale["cases"].values())) == len(recordings) and stale["calls"] == len(calls)
    price = calc_price(Usage(**tokens), "gpt-4o", provider_id="openai").total_price
    assert stale["usd"] == pytest.approx(float(price), abs=1e-6)
    assert "never overwritten" in fleet("init", "--model", "groq:other").err
    said = fleet("init", "new", "--only", "ghostwriter", "--model", "groq:unlisted").out
    assert "cost is unknown" in said and "fleet remove --shipped-evals --home new" in said

    write(tmp_path, {"agents/ghostwriter/evals/mine.yaml": OWN_CASE})
    assert fleet("remove", "--shipped-evals", "--json").json["to_record"]["cases"] == {}
    assert fleet("scorecard", "--list").out == "ghostwriter/mine (scripted)\n"
    assert fleet(*DIFF).code == 0
    bare = fleet("init", "bare", "--only", "ghostwriter", "--model", "groq:m", "--no-evals", "--json").json
    assert bare["to_record"]["cases"] == {} and not list(tmp_path.glob("bare/agents/*/evals"))


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--only", "ghostwritter"], 'did you mean "ghostwriter"?'),
        (["--only", ","], "need a name"),
        (["--model", "openai/gpt-4o"], 'did you mean "openai:gpt-4o"?'),
    ],
)
def test_init_refuses_before_it_writes_anything(fleet, tmp_path, words, error):
    ran = fleet("init", *words)
    assert ran.code == 2 and error in ran.err and not list(tmp_path.iterdir())


def test_a_filtered_scorecard_keeps_the_rest_of_a_baseline(team):
    for name in "writer", "other":
        team.agent(name, "Hello.", rubric={"checks": [{"max_words": 9}]})
        write(team.home, {f"agents/{name}/evals/a.yaml": OWN_CASE + OWN_CASE.replace("mine", "second")})

    def score(out, *words):
        team.fleet("scorecard", *words, "--out", out)
        rows = json.loads((team.workspace / out).read_text())["rows"]
        return {(row["agent"], case["name"]): case["verdict"] for row in rows for case in row["cases"]}

    whole = score("old.json")
    write(team.home, {"agents/writer/evals/a.yaml": OWN_CASE.replace("[Hello.]", "[Bye.]")})
    failed = whole | {("writer", "mine"): "failed"}
    assert len(whole) == 4 and score("old.json", "--case", "mine") == failed
    del failed["writer", "second"]
    assert score("old.json", "writer") == failed
    # The result of one filtered run is no baseline, unless it is named as one.
    assert [len(score("last.json", name)) for name in ("other", "writer")] == [2, 1]
    assert [len(score("baseline.json", name)) for name in ("other", "writer")] == [2, 3]
    write(team.workspace, {"baseline.json": "<<<<<<< HEAD"})
    assert team.fleet("scorecard", "writer", "--out", "baseline.json").code == 2


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize(
    ("words", "renames"),
    [
        (["init", "--only", "ghostwriter"], [1, 20, 51, 52]),
        (["add", "writing-team"], [9, 30, 31, 32]),
        (["remove", "ghostwriter"], [2, 3]),
    ],
)
def test_a_killed_command_is_finished_by_the_same_command(fleet, tmp_path, words, renames):
    start = write(tmp_path / "start", {"README.md": ""})
    if words[0] != "init":
        fleet("init", "--only", "ghostwriter,vault-oracle", cwd=start)
    whole = shutil.copytree(start, tmp_path / "whole")
    assert fleet(*words, cwd=whole).code == 0
    for number in renames:
        folder = shutil.copytree(start, tmp_path / str(number))
        kill = "-o", "/dev/null", "-e", "trace=/^rename", "-e", f"inject=/^rename:signal=KILL:when={number}"
        assert (
            run_command(["strace", *kill, *FLEET, *words], folder, {"PYTHONDONTWRITEBYTECODE": "1"}).code
            == -9
        )
        if (folder / ".fleet/agents").exists():
            assert fleet("check", cwd=folder).code == 0
        assert fleet(*words, cwd=folder).code == 0
        assert {
            name: data for name, data in contents(folder).items() if not name.endswith(".tmp")
        } == contents(whole)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("subagents: [a, b, c]  # team\n", "subagents: [a, c]  # team\n"),
        ("subagents: [B, a]", "subagents: [a]"),
        ("subagents: [b]\n", "subagents: []\n"),
        ("subagents: a, b\n", "subagents: [a]\n"),
        ("subagents:\n- b\ndescription: x\n", "subagents:\ndescription: x\n"),
        ("\ufeffsubagents:\r\n  - a  # one\r\n  - b  # two\r\n", "\ufeffsubagents:\r\n  - a  # one\r\n"),
    ],
)
def test_a_subagent_is_taken_out_however_the_list_is_written(tmp_path, before, after):
    (tmp_path / "agent.yaml").write_bytes(before.encode())
    assert edited_parent(tmp_path, tmp_path, remove=["b"]) == {tmp_path / "agent.yaml": after.encode()}

"""`fleet check`, `list`, `init` and `new`, through the real command."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.files import write

SMALL = {
    "agents/orchestrator/instructions.md": "Plan.",
    "agents/orchestrator/agent.yaml": "# The team.\nsubagents:\n  - scout  # looks\n",
    "agents/scout/instructions.md": "Look.",
    "agents/scout/agent.yaml": "description: Looks.",
    "agents/scout/policy.yaml": "tools: {grep: ask}",
    "agents/scout/rubric.yaml": "checks: {contains: found}",
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_init_then_new_gives_a_home_with_no_problem_that_fits_its_editor_schemas(fleet, tmp_path):
    assert "fleet run" in fleet("init").out
    assert fleet("new", "scout", "--json").json["parent"] == "orchestrator"
    checked = fleet("check", "--json")
    assert (checked.code, checked.json["problems"]) == (0, [])
    assert {"orchestrator", "eval-grader", "scout"} <= set(checked.json["agents"])
    assert (tmp_path / "state" / ".gitignore").read_text() == "*\n!.gitignore\n"
    for file in [tmp_path / "agents" / "fleet.yaml", *tmp_path.glob("agents/*/*.yaml")]:
        text = file.read_text()
        schema = json.loads((file.parent / text.partition("$schema=")[2].split()[0]).read_text())
        jsonschema.validate(yaml.safe_load(text), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"misspelt": 1}, schema)


def test_init_copies_the_shipped_evals_byte_for_byte_so_that_no_recording_is_stale(fleet, tmp_path):
    written = fleet("init", "--json").json["written"]
    copied = [name for name in written if name.startswith(("agents/", "evals/")) and ".schemas" not in name]
    assert "evals/baseline.json" in copied and any("/recordings/" in name for name in copied)
    assert not [name for name in copied if "__pycache__" in name]
    checkout = Path(__file__).parents[2]
    assert not [name for name in copied if (tmp_path / name).read_bytes() != (checkout / name).read_bytes()]


def test_the_workflow_installs_this_fleet_and_finds_the_baseline_of_a_hidden_home(fleet, tmp_path):
    write(tmp_path, {"state/store.js": ""})
    assert "CI cannot reach that" in fleet("init", "--ci").out
    workflow = yaml.safe_load((tmp_path / ".github/workflows/scorecard.yml").read_text())
    commands = "\n".join(step.get("run", "") for step in workflow["jobs"]["diff"]["steps"])
    assert "pip install 'fleet-agents @ file://" in commands and ":.fleet/evals/baseline.json" in commands
    assert (tmp_path / ".fleet/evals/baseline.json").exists()
    assert "left as it was" in fleet("init", "--ci").out


def test_init_overwrites_nothing_and_adds_nothing_to_an_existing_agent(fleet, tmp_path):
    before = contents(write(tmp_path, SMALL | {"agents/fleet.yml": "", ".gitignore": "mine"}))
    written = fleet("init", "--json").json["written"]
    assert before.items() <= contents(tmp_path).items()
    assert "agents/eval-grader/instructions.md" in written
    assert not [
        name for name in written if name.startswith(("agents/orchestrator/", "agents/fleet", "evals/"))
    ]


@pytest.mark.parametrize("taken", ["agents/views.py", "state/store.js"])
def test_init_uses_a_hidden_home_when_a_name_has_another_use(fleet, tmp_path, taken):
    write(tmp_path / "app", {taken: ""})
    assert fleet("init", "app", "--json").json["home"] == str(tmp_path / "app" / ".fleet")
    assert {path.name for path in (tmp_path / "app").iterdir()} == {".fleet", taken.split("/")[0]}


def test_check_lists_every_problem_and_exits_2(fleet, tmp_path):
    write(tmp_path, SMALL | {"agents/scout/policy.yaml": 'tools:\n  - raed_file\n  - "\\e[2Jbash"'})
    ran = fleet("check")
    assert ran.code == 2
    assert ran.out.splitlines() == [
        'agents/scout/policy.yaml:2: unknown tool "raed_file"; did you mean "read_file"?',
        'agents/scout/policy.yaml:3: unknown tool "\\x1b[2Jbash"; did you mean "bash"?',
        "Checked 2 agents: 2 errors, 0 warnings.",
    ]
    listed = fleet("list")
    assert (listed.code, listed.out) == (2, "")
    assert "policy.yaml:2: unknown tool" in listed.err


def test_outside_a_home_the_error_says_how_to_make_one(fleet):
    ran = fleet("check")
    assert ran.code == 2 and "fleet init" in ran.err


def test_list_shows_each_agent_with_the_root_first(fleet, tmp_path):
    write(tmp_path, SMALL)
    assert [line.split()[:3] for line in fleet("list", "--model", "openai:m").out.splitlines()[1:]] == [
        ["orchestrator", "root", "openai:m"],
        ["scout", "specialist", "openai:m"],
    ]
    assert fleet("list", "--json").json["agents"][1]["tools"] == {"grep": "ask"}


def test_new_keeps_the_parents_comments_and_needs_no_grader(fleet, tmp_path):
    write(tmp_path, SMALL)
    assert fleet("new", "notes", "--parent", "Orchestrator").code == 0
    parent = "agents/orchestrator/agent.yaml"
    assert (tmp_path / parent).read_text() == f"{SMALL[parent]}  - notes\n"
    assert fleet("check").out == "Checked 3 agents: 0 errors, 0 warnings.\n"


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["Scout"], "already exists"),
        (["../out"], "cannot name an agent"),
        (["notes", "--parent", "scout"], "has tools"),
        (["notes", "--parent", "orchestrater"], 'did you mean "orchestrator"?'),
    ],
)
def test_new_refuses_before_it_writes_anything(fleet, tmp_path, words, error):
    before = contents(write(tmp_path, SMALL))
    ran = fleet("new", *words)
    assert ran.code == 2 and error in ran.err
    assert contents(tmp_path) == before

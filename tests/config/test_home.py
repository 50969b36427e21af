"""A home as a whole: where it is, its settings, and the rules between its agents."""

import subprocess
import sys

import pytest

from fleet.config import find_home, load_home
from fleet.types.errors import FleetError, LoadError
from fleet.types.home import SearchConfig
from fleet.types.messages import ModelSpec, Price
from tests.support.files import write

LEAD = {
    "orchestrator/agent.yaml": "subagents: [lead]",
    "lead/instructions.md": "Lead.",
    "lead/agent.yaml": "description: Leads.\nsubagents: scout",
}
ALIASES = "models:\n  default: deepseek:big\n  cheap: ollama:llama3:8b\n  judge: default\n"


def test_with_no_model_named_a_key_does_not_pick_a_paid_one(load):
    assert load(env={"OPENAI_API_KEY": "made-up"}).agents["scout"].model == ModelSpec("local", "", small=True)


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        ("Cheap", ModelSpec("ollama", "llama3:8b")),
        ("judge", ModelSpec("deepseek", "big")),
        ("OpenAI:GPT-x", ModelSpec("openai", "GPT-x")),
        ("local:org/repo", ModelSpec("local", "org/repo")),
        ("{provider: local, small: false}", ModelSpec("local", "")),
        ("{provider: local, settings: {small: false}}", ModelSpec("local", "", settings={"small": False})),
        ("{name: 'ollama:tiny', small: true}", ModelSpec("ollama", "tiny", small=True)),
        ("{name: 'openai:m', retries: 0, timeout: 9}", ModelSpec("openai", "m", timeout=9, retries=0)),
        (
            "{name: 'a:b', base_url: 'http://127.0.0.1:1', "
            "settings: {top_p: .5}, price: {input: 1, output: 2}}",
            ModelSpec(None, "a:b", "http://127.0.0.1:1", settings={"top_p": 0.5}, price=Price(1, 2)),
        ),
    ],
)
def test_a_model_can_be_named_in_each_way(load, typed, spec):
    home = load({"fleet.yaml": ALIASES, "scout/agent.yaml": f"description: x\nmodel: {typed}"})
    assert home.agents["scout"].model == spec


def test_a_model_file_is_relative_to_the_home(load):
    home = load({"fleet.yaml": "models: {default: 'local:m/tiny.gguf'}"})
    assert home.models["default"].name == str(home.path / "m" / "tiny.gguf")


def test_the_model_option_replaces_default_and_what_names_it(load):
    files, env = {"fleet.yaml": ALIASES}, {"FLEET_MODEL": "openai:m"}
    assert {name: str(spec) for name, spec in load(files, env).models.items()} == {
        "default": "openai:m",
        "judge": "openai:m",
        "cheap": "ollama:llama3:8b",
    }
    assert str(load(files, env, "cheap").agents["scout"].model) == "ollama:llama3:8b"
    with pytest.raises(FleetError, match=r'^--model: unknown model "chep"; did you mean "cheap"'):
        load(files, env, "chep")


def test_the_environment_is_laid_over_dotenv(read):
    dotenv = "A=file\nexport B='two words'\nC=${A}!\n\nsk made up\nFLEET_MODEL=openai:m\n".encode("utf-16")
    reading = read({"../.env": dotenv}, {"A": "process"})
    assert [reading.home.env[name] for name in "ABC"] == ["process", "two words", "process!"]
    assert str(reading.home.models["default"]) == "openai:m"
    assert list(map(str, reading.problems)) == [
        ".env:5: warning: this line is skipped; write it as NAME=value"
    ]


def test_fleet_yaml_sets_the_fleets_settings(load):
    home = load({"fleet.yaml": "root: Orchestrator\nconcurrency: 2\nsearch: brave\nsandbox: none"})
    assert (home.root, home.concurrency, home.search, home.sandbox) == (
        "orchestrator",
        2,
        SearchConfig("brave"),
        "none",
    )


def test_only_a_nested_orchestrator_defaults_to_one_attempt(load):
    agents = load(LEAD).agents
    assert [agents[name].limits.attempts for name in ("orchestrator", "lead", "scout")] == [3, 1, 3]


def test_a_nested_orchestrator_is_locked_down(read):
    [problem] = read(LEAD | {"lead/policy.yaml": "tools: [list_parked, grep]"}).errors
    assert problem.message.startswith("an orchestrator only plans")


def test_whatever_root_names_is_locked_down(read):
    [problem] = read({"fleet.yaml": "root: scout", "scout/policy.yaml": "tools: bash"}).errors
    assert problem.message.startswith("the root only plans")


def test_a_cycle_through_a_fallback_is_refused(read):
    [problem] = read(LEAD | {"lead/agent.yaml": "subagents: scout\nfallback: orchestrator"}).errors
    assert "lead -> orchestrator" in problem.message


def test_an_agent_is_unreachable_unless_it_is_a_subagent_or_a_fallback(read):
    [problem] = read({"spare/instructions.md": "Help."}).problems
    assert problem.warning and 'no goal can reach "spare"' in problem.message
    assert read({"orchestrator/agent.yaml": "subagents: scout\nfallback: spare"}).problems == ()


def test_a_grader_is_needed_only_for_criteria(read):
    [problem] = read({"eval-grader/instructions.md": None}).problems
    assert not problem.warning and '"scout" needs it' in problem.message
    assert (
        read({"eval-grader/instructions.md": None, "scout/rubric.yaml": "checks: tests_pass"}).problems == ()
    )


def test_a_home_with_no_root_loads_with_a_warning(read, tmp_path):
    [problem] = read({"orchestrator/agent.yaml": None, "orchestrator/instructions.md": None}).problems
    assert problem.warning and "--agent" in problem.message
    assert list(load_home(tmp_path, {}).agents) == ["eval-grader", "scout"]


def test_adapter_and_hidden_folders_are_not_agents(read):
    reading = read({"legacy/evals/adapter.yaml": "", "_draft/agent.yaml": "[", ".old/agent.yaml": "["})
    assert reading.problems == ()
    assert set(reading.names) - reading.home.agents.keys() == {"legacy"}


def test_a_broken_folder_leaves_the_others_usable(read, tmp_path):
    reading = read({"orchestrator/agent.yaml": "subagents: [scout, bad]", "bad/agent.yaml": "description: x"})
    assert list(reading.broken) == ["bad"]
    assert [agent.name for agent in reading.home.team("orchestrator")] == ["orchestrator", "scout"]
    with pytest.raises(LoadError, match=r"agents/bad/instructions\.md:1: this file is missing"):
        load_home(tmp_path, {})


def test_a_parent_with_no_sound_subagent_does_not_become_a_specialist(read):
    assert set(read(LEAD | {"scout/policy.yaml": "tools: bsh"}).broken) == {"scout", "lead", "orchestrator"}


def test_no_agent_loads_on_broken_settings(read):
    reading = read({"fleet.yaml": "modles: {default: 'openai:m'}"})
    assert (reading.home.agents, set(reading.broken)) == ({}, set(reading.names))


def test_the_home_is_the_option_then_the_variable_then_the_nearest(tmp_path):
    files = ["agents/fleet.yaml", "app/agents/views.py", "b/.fleet/agents/fleet.yaml", "c/agents/x/agent.yml"]
    write(tmp_path, dict.fromkeys(files, ""))
    assert find_home(None, {}, tmp_path / "app") == tmp_path
    assert find_home(None, {}, tmp_path / "b") == tmp_path / "b" / ".fleet"
    assert find_home(None, {"FLEET_HOME": "c"}, tmp_path) == tmp_path / "c"
    assert find_home(tmp_path / "b", {"FLEET_HOME": "c"}, tmp_path) == tmp_path / "b" / ".fleet"
    with pytest.raises(FleetError, match="Name its parent"):
        find_home(tmp_path / "agents", {}, tmp_path)


def test_a_plain_home_loads_without_the_heavy_libraries(load):
    script = (
        "import sys, pathlib, fleet.config; fleet.config.load_home(pathlib.Path(sys.argv[1]), {});"
        "print(*{'jinja2', 'jsonschema', 'pydantic', 'dotenv', 'asyncio', 'yaml'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, load().path], text=True).split() == ["yaml"]


def test_a_named_grader_with_no_folder_is_a_warning_while_nothing_needs_it(read):
    files = {"fleet.yaml": "grader: judge", "scout/rubric.yaml": "checks: tests_pass"}
    [problem] = read(files | {"eval-grader/instructions.md": None}).problems
    assert problem.warning and 'the grader "judge" has no folder' in problem.message

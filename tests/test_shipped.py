"""The shipped agents, their evals, the example project and `make demo`."""

import difflib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from fleet.config import read_home
from fleet.config.evals import read_evals
from fleet.prompts import render
from tests.support.command import run_command
from tests.support.files import write

ROOT = Path(__file__).parent.parent
CORE = ("orchestrator", "eval-grader", "sandbox-coder", "research-desk", "ghostwriter")
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")


@pytest.fixture
def shipped(tmp_path):
    shutil.copytree(ROOT / "agents", tmp_path / "agents")
    return read_home(tmp_path, {})


def test_the_shipped_agents_load_with_no_warning_and_only_the_tools_they_need(shipped):
    reading = {"read_file", "glob", "grep", "park_item"}
    assert shipped.problems == ()
    assert {name: set(shipped.home.agents[name].grants) for name in CORE} == {
        "orchestrator": {"park_item"},
        "eval-grader": set(),
        "sandbox-coder": reading | {"write_file", "edit_file", "git", "bash"},
        "research-desk": reading | {"web_fetch"},
        "ghostwriter": {"park_item"},
    }
    assert not shipped.home.agents["sandbox-coder"].grants["bash"].network
    assert shipped.home.agents["research-desk"].grants["web_fetch"].hosts


def test_the_docs_name_every_shipped_rubric_criterion_and_check(shipped):
    page = (ROOT / "docs/agents.md").read_text(encoding="utf-8")
    rubrics = [rubric for name in CORE if (rubric := shipped.home.agents[name].rubric)]
    assert len(rubrics) == 4
    for rubric in rubrics:
        for name in rubric.name, *rubric.criteria, *(check.kind for check in rubric.checks):
            assert f"`{name}`" in page


def test_each_core_agent_has_four_model_cases_a_refusal_to_guess_and_a_scripted_case(shipped):
    rows = {evals.row: evals.cases for evals in read_evals(shipped)}
    for agent in CORE:
        names = [case.name for case in rows[agent] if case.script is None and not case.skip]
        assert 4 <= len(names) < len(rows[agent]), agent
        assert any(name.startswith("declines-to-guess") for name in names), agent


def test_the_docs_give_the_baselines_true_counts():
    page = (ROOT / "docs/agents.md").read_text(encoding="utf-8")
    rows = {row["agent"]: row for row in json.loads((ROOT / "evals/baseline.json").read_bytes())["rows"]}
    folders = {path.parent.name: path.parent for path in ROOT.glob("agents/*/agent.yaml")} | {"fleet": ROOT}
    assert rows.keys() == folders.keys()
    for name, row in rows.items():
        passes = [case["verdict"] == "passed" for case in row["cases"] if case["mode"] == "replay"]
        asked = sum(map(has_model_tokens, folders[name].glob("evals/recordings/*.json")))
        assert f"| `{name}` | {sum(passes)} of {len(passes)} | {asked} |" in page
        assert all(case["verdict"] == "passed" for case in row["cases"] if case["mode"] != "replay")


def has_model_tokens(recording):
    steps = json.loads(recording.read_bytes())["trials"]["1"].values()
    return any(step.get("usage", {}).get("input_tokens") for step in steps)


def test_the_root_declares_every_other_agent_but_the_grader(shipped):
    home = shipped.home
    assert set(home.agents[home.root].subagents) == set(home.agents) - {home.root, home.grader}


def test_no_example_is_an_eval_case_a_benchmarks_goal_or_the_demo_or_nearly_one(shipped):
    tested = [case.input for evals in read_evals(shipped) for case in evals.cases]
    tested += [each["goal"] for each in yaml.safe_load((ROOT / "benchmarks/planning.yaml").read_bytes())]
    tested += (ROOT / "examples/tally-goal.txt").read_text(encoding="utf-8").splitlines()
    team = [shipped.home.agents[name] for name in shipped.home.agents[shipped.home.root].subagents]
    assert all(agent.examples for agent in team)
    general = [each["goal"] for each in json.loads(render("small/plan_examples", nobody=""))]
    for example in (*general, *(example for agent in team for example in agent.examples)):
        assert not difflib.get_close_matches(example, tested, cutoff=0.7), example


def test_the_examples_tests_fail_until_its_one_bug_is_fixed(tmp_path):
    project = shutil.copytree(ROOT / "examples/tally", tmp_path / "tally")
    tests = [sys.executable, "-B", "-m", "pytest", "-q"]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "2 failed, 1 passed" in run_command(tests, project, alone).out
    module = project / "tally.py"
    module.write_text(module.read_text().replace("(len(scores) + 1)", "len(scores)"))
    assert run_command(tests, project, alone).code == 0


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in "Makefile", "pyproject.toml":
        shutil.copy2(ROOT / name, tmp_path)
    return tmp_path


def script(path, text):
    write(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


@needs_make
@pytest.mark.parametrize(
    ("status", "code", "succeeds"),
    [
        ("done", 0, True),
        ("partial", 1, True),
        ("failed", 1, False),
        ("needs_input", 3, False),
        (None, 2, False),
        (None, 1, False),
    ],
)
def test_the_demo_succeeds_only_when_its_own_run_ends_done_or_partial(checkout, status, code, succeeds):
    earlier = '{"run_id": "old", "status": "partial"}'
    write(checkout, {"latest.json": earlier, ".venv/.demo": "", ".demo/tally/stale.py": ""})
    record = f"""echo '{{"run_id": "new", "status": "{status}"}}' > latest.json""" if status else ":"
    script(checkout / ".venv/bin/fleet", f'[ "$1" = show ] && exec cat latest.json\n{record}\nexit {code}')
    script(checkout / ".venv/bin/python", f'exec "{sys.executable}" "$@"')
    ran = run_command(["make", "-o", ".venv/.demo", "demo"], checkout)
    assert (ran.code == 0) == succeeds, ran.err
    assert sorted(os.listdir(checkout / ".demo/tally")) == sorted(os.listdir(checkout / "examples/tally"))


@needs_make
def test_an_old_python_gets_a_clear_message_and_no_venv(checkout):
    script(checkout / "old-python", '[ "$1" = --version ] && echo Python 3.9.2')
    ran = run_command(["make", "demo", "PYTHON=./old-python"], checkout)
    assert ran.code == 2
    assert "needs Python 3.11 or newer, and ./old-python is: Python 3.9.2" in ran.err
    assert not (checkout / ".venv").exists()

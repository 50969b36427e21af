"""The `scorecard` command, on a real home and a scripted server."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.command import FLEET, run_command
from tests.support.files import write
from tests.support.team import part

CASES = """
- {name: greets, input: Greet me., tags: [smoke], expect: [contains: good]}
- {name: works, input: Work., expect: [contains: work]}
"""
SKIPPED = "{name: greets, input: Greet me., skip: not yet, expect: [contains: good]}"


@pytest.fixture
def score(team):
    write(team.home, {"agents/writer/evals/cases.yaml": CASES})
    return lambda *words: team.fleet("scorecard", *words)


def edit_prompt(team, reply):
    write(team.home, {"agents/writer/instructions.md": "edited"})
    team.scripts["edited"] = reply


def test_a_worse_prompt_is_named_and_the_baseline_is_kept(team, score):
    assert score().code == 0
    baseline = (team.workspace / "scorecard.json").read_bytes()
    edit_prompt(team, "poor work")
    ran = score("--diff", "scorecard.json", "--junit", "out/j.xml", "--markdown", "out/m.md")
    assert ran.code == 1
    for text in (ran.out, (team.workspace / "out/m.md").read_text()):
        assert "⚠ REGRESSED writer: pass 2->1, fail 0->1" in text
        assert 'greets: passed -> failed (contains "good"' in text
        assert "changed: instructions.md" in text
    assert "writer/works: passed" in ran.err
    assert ElementTree.parse(team.workspace / "out/j.xml").getroot().get("failures") == "1"
    assert (team.workspace / "scorecard.json").read_bytes() == baseline

    assert score("--diff", "scorecard.new.json", "--out", os.devnull).code == 0
    waived = score("--diff", "scorecard.json", "--allow", "writer/greets", "--json")
    assert (waived.code, waived.json["diff"]["regressions"]) == (0, 0)
    assert json.loads((team.workspace / "scorecard.json").read_text())["rows"] == waived.json["rows"]


def test_a_flip_that_passes_when_run_again_is_flaky(team, score):
    score("--case", "greets")
    replies = iter(["poor", "poor", "good"])
    team.scripts["writer"] = lambda seen: next(replies)
    ran = score("--case", "greets", "--diff", "scorecard.json")
    assert ran.code == 0
    assert "~ flaky writer" in ran.out
    assert "passed when run again" in ran.out


@pytest.mark.parametrize("trials", [1, 2])
def test_a_flaky_flip_does_not_hide_a_later_break(team, score, trials):
    score("--trials", trials)
    replies = iter(["poor work"] * trials + ["good work"])
    team.scripts["writer"] = lambda seen: next(replies) if "Greet" in seen.text else "work"
    assert score("--diff", "scorecard.json", "--trials", trials).code == 0
    team.scripts["writer"] = "poor work"
    assert score("--diff", "scorecard.json", "--trials", trials).code == 1


def test_a_switch_of_model_or_vars_is_named_as_a_change(team, score):
    score()
    team.settings({"name": "cheaper"}, vars={"tone": "dry"})
    assert "changed: model of writer (scripted -> cheaper), vars\n" in score("--diff", "scorecard.json").out


@pytest.mark.parametrize("selection", [["writer"], ["--tag", "smoke"]])
def test_a_partial_run_is_compared_alone_and_replaces_no_baseline(team, score, selection):
    score("--trials", "2")
    baseline = (team.workspace / "scorecard.json").read_bytes()
    ran = score(*selection, "--diff", "scorecard.json")
    assert ran.code == 0
    assert "trials 2->1" in ran.out
    assert (team.workspace / "scorecard.json").read_bytes() == baseline
    assert (team.workspace / "scorecard.new.json").exists()


def test_a_replay_is_stable_and_an_edit_makes_it_exit_4(team, score):
    assert score("--record").code == 0
    calls = len(team.server.seen)
    first, second = score("--replay", "--json"), score("--replay", "--json")
    assert first.json["rows"] == second.json["rows"]
    edit_prompt(team, "good work")
    ran = score("--replay", "--diff", "scorecard.json")
    assert (ran.code, len(team.server.seen)) == (4, calls)
    assert "greets: passed -> stale" in ran.out
    assert json.loads((team.workspace / "scorecard.json").read_text()) == second.json


def test_a_row_names_the_files_of_the_agents_that_it_involves(team, score):
    team.plans(part("a", "writer", "Write."))
    write(team.home, {"evals/cases/all.yaml": "{name: whole, input: Do it., expect: [contains: good]}"})
    assert score().code == 0
    edit_prompt(team, "poor work")
    rows = {row["agent"]: row for row in score("--diff", "scorecard.json", "--json").json["diff"]["rows"]}
    assert (rows["fleet"]["status"], rows["fleet"]["changed_files"]) == (
        "regressed",
        ["../writer/instructions.md"],
    )


def test_a_wider_policy_fails_when_strict(team, score):
    score()
    team.agent("writer", tools=["grep"])
    ran = score("--diff", "scorecard.json", "--strict-policy")
    assert ran.code == 1
    assert "wider policy: grep (new)" in ran.out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--diff", "missing.json"], "cannot read the baseline"),
        (["--diff", ""], "cannot read the baseline"),
        (["writre"], 'did you mean "writer"'),
        (["--record", "--replay"], "not both"),
        (["--strict-policy"], "need --diff"),
        (["--junit", "scorecard.json"], "its own file"),
    ],
)
def test_wrong_usage_exits_2_before_any_model_call(team, score, words, said):
    ran = score(*words)
    assert (ran.code, team.server.seen) == (2, [])
    assert said in ran.err


def test_only_skipped_cases_are_nothing_to_run_but_can_be_listed(team, score):
    write(team.home, {"agents/writer/evals/cases.yaml": SKIPPED})
    ran = score()
    assert ran.code == 2 and "every case is skipped" in ran.err
    assert not list(team.workspace.iterdir())
    assert score("--list").out == "writer/greets (skip)\n"


@pytest.mark.parametrize("selection", [[], ["writer"]])
@pytest.mark.parametrize("now", ["gone", "skipped"])
def test_losing_the_last_case_is_a_regression(team, score, selection, now):
    score()
    (team.home / "agents/writer/evals/cases.yaml").unlink()
    if now == "skipped":
        write(team.home, {"agents/writer/evals/cases.yaml": SKIPPED})
    ran = score(*selection, "--diff", "scorecard.json")
    assert ran.code == 1 and f"greets: passed -> {now}" in ran.out
    for words in ([], ["--diff", "scorecard.new.json"]):
        ran = score(*selection, *words)
        assert ran.code == 2 and "nothing to run" in ran.err


def test_the_script_lists_cases_and_runs_none(team, score):
    script = Path(__file__).parents[2] / "scorecard.py"
    ran = run_command([sys.executable, script, "--list", "--home", team.home], team.workspace)
    assert (ran.out, team.server.seen) == ("writer/greets #smoke\nwriter/works\n", [])


def test_ctrl_c_exits_130_and_writes_nothing(team, score):
    called, release = threading.Event(), threading.Event()
    team.scripts["writer"] = lambda seen: called.set() or (release.wait(60) and "good work")
    argv = [*FLEET, "scorecard", "--home", team.home]
    with subprocess.Popen(
        argv,
        cwd=team.workspace,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert called.wait(60)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    release.set()
    assert (process.returncode, said.strip()) == (130, "Interrupted. No scorecard was written.")
    assert not list(team.workspace.iterdir())


def test_the_command_for_a_stale_case_records_with_the_model_that_was_named(score):
    ran = score("--replay", "--model", "openai:other")
    assert ran.code == 4 and "`scorecard writer --record --model openai:other`" in ran.out

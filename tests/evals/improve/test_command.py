"""`fleet improve`, through the real command and a scripted server."""

import subprocess

import pytest

from fleet.evals.improve.split import side_of
from fleet.workspace.sandbox import bubblewrap, landlock
from tests.support.branches import repository
from tests.support.evals import case, give
from tests.support.files import write
from tests.support.labeller import (
    RULE,
    SEED,
    Labeller,
    follows_the_rule,
    is_proposer,
    number_in,
    numbered_cases,
    parity,
)
from tests.support.server import Http, call
from tests.support.team import part, plan, tagged, turns

KEY = "sk-live-0123456789abcdefghijklmn"


@pytest.fixture
def labeller(team):
    return Labeller(team)


def test_a_real_gain_is_kept_as_a_patch_and_only_apply_edits_the_folder(labeller, team):
    before = labeller.files()

    ran = labeller.improve("--json")

    report = ran.json
    assert (ran.code, report["kept"], report["outcome"], report["winner"]) == (0, True, "kept", "rewrite")
    held_out = [int(name.removeprefix("number-")) for name in report["held_out"]]
    evens = sum(number % 2 == 0 for number in held_out)
    assert (report["before"]["passed"], report["after"]["passed"]) == (evens, len(held_out))
    assert report["test"]["p_value"] == 0.5 ** (len(held_out) - evens)
    assert report["usage"]["calls"] == len(labeller.requests)
    assert labeller.files() == before
    subprocess.run(["git", "apply", "--check", report["patch"]], cwd=team.home, check=True)

    # Nothing of a held-out case is sent until the search is over. Then each is run once with each text.
    def is_held_out(seen):
        return any(f"#{number}#" in seen.text or f"number-{number}" in seen.text for number in held_out)

    searching, testing = labeller.requests[: -2 * len(held_out)], labeller.requests[-2 * len(held_out) :]
    assert any(map(is_proposer, searching)) and not any(map(is_held_out, searching))
    assert sorted((seen.system, number_in(seen)) for seen in testing) == sorted(
        (text, number) for text in (SEED, RULE) for number in held_out
    )
    proposers = "".join(seen.text for seen in searching if is_proposer(seen))
    assert 'equals "odd": the output is "even"' in proposers
    assert not any(f"#{name.removeprefix('number-')}#" in proposers for name in report["selection"])

    calls = len(labeller.requests)
    applied = labeller.improve("--apply")

    assert (applied.code, len(labeller.requests)) == (0, calls)
    assert labeller.files() == before | {labeller.file: f"{RULE}\n".encode()}
    for said in (
        f"-{SEED}\n+{RULE}",
        "95% INTERVAL",
        "McNemar",
        f"{calls} calls",
        "scorecard labeller --record",
    ):
        assert said in applied.out


def test_a_gain_that_does_not_reach_the_held_out_cases_is_not_kept(labeller):
    labeller.answer = lambda seen: (
        "even" if side_of(f"number-{number_in(seen)}") == "held_out" else follows_the_rule(seen)
    )
    before = labeller.files()

    ran = labeller.improve("--apply", "--json")

    assert (ran.code, ran.json["outcome"], ran.json["patch"]) == (1, "within_noise", None)
    assert ran.json["before"]["passed"] == ran.json["after"]["passed"]
    assert labeller.files() == before


def test_worked_examples_can_win_with_no_proposer_and_come_only_from_training_cases(labeller):
    labeller.answer = lambda seen: parity(number_in(seen)) if "</task>\nodd" in seen.system else "even"

    report = labeller.improve("--json").json

    assert (report["kept"], report["winner"]) == (True, "examples")
    assert not any(map(is_proposer, labeller.requests))
    shown = [n for n in range(1000, 1040) if f"#{n}#, please.\n+</task>\n+{parity(n)}" in report["diff"]]
    assert [f"number-{n}" for n in shown] == report["training"]


def test_an_odd_loss_is_named_and_only_a_guard_case_vetoes(team):
    labeller, cases = Labeller(team), numbered_cases(60)
    lost = next(n for n in range(1000, 1060, 2) if side_of(f"number-{n}") == "held_out")
    labeller.answer = lambda seen: (
        "odd" if (number_in(seen), seen.system) == (lost, RULE) else follows_the_rule(seen)
    )
    give(team, "labeller", *cases)

    ran = labeller.improve()

    assert ran.code == 0 and f"Lost: number-{lost}\n" in ran.out

    cases[lost - 1000]["tags"] = ["must-pass"]
    give(team, "labeller", *cases)
    team.scripts["orchestrator"] = lambda seen: plan(
        part("a", "labeller", f"Label #{lost if 'breaks' in seen.text else 2}#.")
    )
    give(
        team, "orchestrator", case("holds", {"contains": "even"}), case("never-passed", {"contains": "blue"})
    )
    give(team, "fleet", case("whole-team", {"contains": "even"}, input="This one breaks."))

    ran = labeller.improve("--apply", "--json")

    assert (ran.code, ran.json["outcome"], labeller.file.read_text()) == (1, "regression", f"{SEED}\n")
    assert ran.json["regressions"] == [
        {"agent": "labeller", "case": f"number-{lost}"},
        {"agent": "fleet", "case": "whole-team"},
    ]
    assert sum("breaks" in seen.text for seen in team.seen("orchestrator")) == 1 + 5


def test_what_cannot_be_improved_spends_nothing(labeller, team):
    for words, said in (
        (["eval-grader"], "is the grader"),
        (["labeler"], 'did you mean "labeller"'),
        (["labeller", "--with", "nobody"], '--with: unknown model "nobody"'),
        (["labeller", "--budget", "usd=1"], "price of scripted is not known"),
    ):
        ran = team.fleet("improve", *words)
        assert ran.code == 2 and said in ran.err

    give(team, "labeller", *numbered_cases(5))
    ran = labeller.improve()
    assert ran.code == 1 and "has 5 cases" in ran.out and "It needs about 2" in ran.out

    (team.home / "agents/eval-grader/instructions.md").unlink()
    write(team.home, {"agents/eval-grader/instructions.md.j2": '{% include "labeller/instructions.md" %}'})
    ran = labeller.improve()
    assert ran.code == 2 and "eval-grader uses the instructions of labeller too" in ran.err
    assert not labeller.requests and not (team.home / "state").exists()


def test_a_proposal_from_another_model_stays_text_in_a_template(labeller, team, serve):
    code = f'{RULE} {{{{ 6 * 7 }}}} {{% include "writer/instructions.md" %}} {{# x'
    replies = iter([f"---\ntools: bash\n---\n{RULE}", f"{RULE}\x1b[2J", f"{RULE} {KEY}", code])
    strong = serve(lambda seen: {"instructions": next(replies)})
    models = {
        name: {"name": name, "base_url": at.url} for name, at in (("default", team.server), ("big", strong))
    }
    team.settings(models=models, vars={"thing": "number"})
    labeller.file.unlink()
    write(
        team.home, {".env": f"MY_KEY={KEY}", "agents/labeller/instructions.md.j2": "Label the {{ thing }}.\n"}
    )

    ran = labeller.improve("--with", "big", "--apply")

    assert ran.code == 0 and "no instructions that can be used" in ran.err
    assert not any(map(is_proposer, labeller.requests))
    assert (labeller.folder / "instructions.md.j2").read_text().startswith("Label the {{ thing }}.\n")
    measured = labeller.requests[-1].system
    team.run("--agent", "labeller", goal="Label #3#.")
    assert labeller.requests[-1].system == measured == f"{SEED}\n\n{code}"


@pytest.mark.parametrize(
    ("words", "tools", "notes"),
    [
        (["--agent", "desk"], ["read_file", "write_file"], "as the run found it"),
        (["--agent", "labeller", "--no-apply"], ["read_file", "write_file"], "as the run found it"),
        (["--agent", "labeller", "--branch", "work"], ["read_file", "write_file"], "as the run found it"),
        (["--agent", "labeller"], ["read_file"], "as it is today"),
    ],
)
def test_a_parked_item_is_trained_on_with_the_files_that_its_run_found(team, words, tools, notes):
    labeller = Labeller(team, check="contains")
    team.agent(
        "labeller", tools=tools, rubric={"criteria": {"right": "It is right."}}, limits={"attempts": 1}
    )
    team.agent("desk", plan(part("a", "labeller", "Label the notes.")), subagents=["labeller"])
    write(labeller.folder, {"instructions.md": SEED})
    reads = turns([call("read_file", path="notes.txt")], None)
    labeller.answer = lambda seen: (reads(seen) or seen.results[0]) if "the notes" in seen.text else "even"
    repository(team.workspace, {"notes.txt": "bad, as the run found it"})
    assert team.run(*words, goal="Label the notes.").json["parked"]
    write(team.workspace, {"notes.txt": "bad, as it is today"})
    # A refused proposer ends the command after the first round, which is the one that matters here.
    labeller.proposal, before = Http(401), labeller.files()

    ran = labeller.improve("--from-parked")

    assert ran.code == 2 and "The proposer did not answer" in ran.err
    assert ("kept no files" in ran.err) == ("today" in notes)
    (asked,) = filter(is_proposer, labeller.requests)
    assert tagged(asked, "task") == "Label the notes."
    assert notes in tagged(asked, "answer") and "It is bad." in tagged(asked, "failure")
    assert labeller.files() == before


@pytest.mark.skipif(bool(bubblewrap.problem() and landlock.problem()), reason="needs a sandbox")
@pytest.mark.parametrize("package", ["", "packages/app"])
def test_a_parked_case_has_the_packages_settings_and_test_command_of_its_run(team, package):
    labeller, project = Labeller(team, check="contains"), team.workspace / package
    team.settings(project={"env": ["MODE=from-settings"]})
    rubric = {"checks": [{"tests_pass": "auto"}]}
    team.agent("labeller", tools=["write_file"], rubric=rubric, limits={"attempts": 1})
    write(labeller.folder, {"instructions.md": SEED})
    edits = turns([call("write_file", path="code.txt", content="broken")], "Done.")
    labeller.answer = lambda seen: edits(seen) if "the code" in seen.text else "even"
    repository(team.workspace, {".gitignore": "node_modules", f"{package or '.'}/code.txt": "good"})
    script = 'echo "$(cat node_modules/lib/index.js) $MODE $(cat notes.txt)"; grep -q good code.txt'
    write(project, {"node_modules/lib/index.js": "installed", "notes.txt": "then", "check.sh": script})
    words = "--agent", "labeller", "--workspace", str(project), "--test", "sh check.sh"
    assert team.run(*words, goal="Mend the code.").json["parked"]
    write(project, {"notes.txt": "today"})
    labeller.proposal = Http(401)

    labeller.improve("--from-parked")

    (asked,) = filter(is_proposer, labeller.requests)
    assert "installed from-settings then" in tagged(asked, "failure")


def test_a_parked_item_with_the_task_of_a_held_out_case_never_reaches_the_proposer(labeller, team):
    team.agent("labeller", tools=["read_file"], rubric={"checks": [{"equals": "odd"}]})
    write(labeller.folder, {"instructions.md": SEED})
    number = next(n for n in range(1001, 1040, 2) if side_of(f"number-{n}") == "held_out")
    (item,) = team.run("--agent", "labeller", goal=f"Label #{number}#, please.").json["parked"]

    report = labeller.improve("--from-parked", "--json").json

    assert report["repeats"] == [f"parked-{item['id']}"] and f"number-{number}" in report["held_out"]
    asked = [seen.text for seen in labeller.requests if is_proposer(seen)]
    assert asked and not any(f"#{number}#" in text for text in asked)


def test_an_agent_that_passes_every_selection_case_is_told_to_get_harder_ones(labeller):
    write(labeller.folder, {"instructions.md": RULE})

    ran = labeller.improve()

    assert ran.code == 1 and "pass every selection case" in ran.out and "Add cases that" in ran.out

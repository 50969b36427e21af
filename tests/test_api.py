"""The Python API, whose names, parameters and fields every later release must keep."""

import asyncio
import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path

import pytest

import fleet as api
from tests.support.command import run_command
from tests.support.evals import case, give
from tests.support.files import write
from tests.support.images import PIXEL, PNG
from tests.support.server import call
from tests.support.team import part, turns

# Add to these. Never remove, rename or reorder.
FIELDS = {
    "Approval": "id part agent tool arguments note",
    "Budget": "usd tokens minutes",
    "CaseScore": "agent name verdict mode trials passes stale detail",
    "Event": "kind part data at",
    "Move": "agent case kind before after detail",
    "PartReport": "id agent task status attempts output reason detail files usage",
    "Report": "run_id goal status parts summary question approvals error usage json",
    "Scores": "ok red cases moves json",
    "Usage": "calls input_tokens output_tokens usd estimated tokens_unknown",
}
LIMITS = "approve=(), budget=None, max_items=None, test=None, on_event=None"
ADDED = "continue_from=None, review_plan=False, branch=None"
RUN = f"(self, goal, *, agent=None, workspace='.', apply=True, attach=(), {LIMITS}, {ADDED})"
RESUME = f"(self, run_id=None, *, answer=None, restart_edited=False, {LIMITS})"
SCORE = "(self, *agents, mode='live', trials=1, tags=(), cases=(), diff=None, allow=(), strict_policy=False)"
METHODS = {
    "run": RUN,
    "run_async": RUN,
    "resume": RESUME,
    "resume_async": RESUME,
    "score": SCORE,
    "score_async": SCORE,
    "report": "(self, run_id=None)",
    "approve": "(self, approval_id)",
    "deny": "(self, approval_id, reason=None)",
}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in found]))


@pytest.fixture
def home(team, monkeypatch):
    monkeypatch.chdir(team.workspace)
    team.plans(part("a", "writer", "Write."))
    return api.load_home(team.home)


def asks_to_write(team):
    script = turns([call("write_file", path="note.md", content="Hello.")], "good work")
    team.agent("writer", script, tools={"write_file": "ask"})


def test_the_public_surface_is_frozen():
    assert set(api.__all__) == {
        *FIELDS,
        "FleetError",
        "Home",
        "ToolContext",
        "ToolError",
        "load_home",
        "tool",
    }
    assert [getattr(api, name).__name__ for name in api.__all__] == api.__all__
    for name, names in FIELDS.items():
        assert [field.name for field in dataclasses.fields(getattr(api, name))] == names.split()
    assert {name for name in vars(api.Home) if name[0] != "_"} == {*METHODS, "agents"}
    assert {name: parameters(getattr(api.Home, name)) for name in METHODS} == METHODS
    assert parameters(api.load_home) == "(path=None, *, model=None, env=None)"


def test_a_keyword_that_is_no_option_of_the_method_is_refused(home):
    with pytest.raises(TypeError, match="'max_item'"):
        home.run("Do the job.", max_item=1)
    with pytest.raises(TypeError, match="'apply'"):
        home.resume(apply=False)


def test_importing_fleet_imports_nothing_else(tmp_path):
    code = "import sys; old = set(sys.modules); import fleet; print(*set(sys.modules) - old)"
    assert run_command([sys.executable, "-c", code], tmp_path).out == "fleet\n"


def test_a_run_gives_the_commands_report_and_its_events_and_prints_nothing(team, home, capfd):
    events = []
    report = home.run("Do the job.", on_event=events.append)
    assert (report.status, report.parts[0].output, report.usage.calls) == ("done", "good work", 3)
    assert (events[0].kind, events[-1].data["status"]) == ("started", "done")
    assert report == home.report()
    assert json.loads(json.dumps(report.json)) == team.fleet("show", "--json").json
    assert capfd.readouterr() == ("", "")


def test_work_that_fails_is_reported_and_a_faulty_listener_costs_nothing(team, home, caplog):
    team.scripts["writer"] = "bad work"
    report = home.run("Do the job.", agent="writer", on_event=lambda event: 1 / 0)
    assert (report.status, report.parts[0].reason, report.parts[0].output) == (
        "partial",
        "failed_grading",
        None,
    )
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_waiting_call_is_made_only_if_it_is_approved(team, home, decision):
    asks_to_write(team)
    report = home.run("Do the job.")
    assert (report.status, report.approvals[0].tool) == ("waiting", "write_file")
    getattr(home, decision)(report.approvals[0].id)
    assert home.resume(report.run_id).status != "waiting"
    assert (team.workspace / "note.md").exists() == (decision == "approve")


def test_runs_share_an_event_loop_in_which_the_blocking_form_is_refused(home):
    async def both():
        with pytest.raises(api.FleetError, match=r"await home\.run_async"):
            home.run("One.")
        return await asyncio.gather(home.run_async("One."), home.run_async("Two."))

    assert [(each.goal, each.status) for each in asyncio.run(both())] == [("One.", "done"), ("Two.", "done")]


def test_nothing_to_run_is_refused_unless_it_is_a_regression(team, home):
    give(team, "writer", case("works", {"contains": "good"}))
    Path("old.json").write_text(json.dumps(home.score().json))
    give(team, "writer", case("works", {"contains": "good"}, skip="not yet"))
    with pytest.raises(api.FleetError, match="every case is skipped"):
        home.score()
    (team.home / "agents/writer/evals/cases.yaml").unlink()
    scores = home.score(diff="old.json")
    assert (scores.ok, [(move.kind, move.after) for move in scores.moves]) == (False, [("regressed", "gone")])


def test_a_diff_names_the_case_that_regressed(team, home):
    give(team, "writer", case("works", {"contains": "good"}))
    Path("old.json").write_text(json.dumps(home.score("writer").json))
    team.scripts["writer"] = "bad work"
    scores = home.score("writer", diff="old.json")
    assert (scores.ok, scores.red, scores.cases[0].verdict) == (False, ("writer",), "failed")
    assert [(move.agent, move.case, move.kind) for move in scores.moves] == [("writer", "works", "regressed")]
    assert home.score("writer", diff="old.json", allow="writer/works").ok


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda home: home.run(" "), "goal is empty"),
        (lambda home: home.run("Go.", agent="writter"), 'did you mean "writer"'),
        (lambda home: home.run("Go.", budget=api.Budget(usd=float("nan"))), "usd is nan"),
        (lambda home: home.run("Go.", max_items=0), "max_items is 0"),
        (lambda home: home.run("Go.", on_event=asyncio.sleep), "not awaited"),
        (lambda home: home.score(mode="Replay"), "mode is 'Replay'"),
        (lambda home: home.score(trials=0), "trials is 0"),
        (lambda home: home.approve("nothing"), "No waiting call"),
        (
            lambda home: api.load_home(write(home.path, {"agents/writer/policy.yaml": "tols: 1"})),
            "policy.yaml:1",
        ),
    ],
)
def test_a_mistake_is_refused_before_any_model_is_called(team, home, mistake, error):
    with pytest.raises(api.FleetError, match=error):
        mistake(home)
    assert not team.server.seen


def test_the_examples_in_the_docs_run(team, home, monkeypatch, capsys):
    monkeypatch.setenv("FLEET_HOME", str(team.home))
    asks_to_write(team)
    give(team, "writer", case("works", {"contains": "good"}))
    page = (Path(__file__).parent.parent / "docs/python.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    printed = capsys.readouterr().out.splitlines()
    assert {"waiting", "done", "a accepted good work", "finished", "True"} <= set(printed)


@pytest.mark.parametrize("attach", ["shot.png", Path("shot.png"), ["shot.png"]])
def test_an_attached_image_reaches_the_model(team, home, attach):
    with pytest.raises(api.FleetError, match=r"cannot read shot\.png"):
        home.run("Describe it.", agent="writer", attach=attach)
    Path("shot.png").write_bytes(PNG)
    team.agent("writer", rubric={"checks": [{"max_words": 5}]})
    assert home.run("Describe it.", agent="writer", attach=attach).status == "done"
    [seen] = team.seen("writer")
    assert PIXEL.data in seen.text

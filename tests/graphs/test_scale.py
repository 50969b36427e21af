import pytest

from fleet.graphs.scale import CapStore
from fleet.runtime.approvals import decide
from fleet.store.approvals import Decision
from fleet.types.errors import FleetError
from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.rule_graphs import decisions, fan_out, flow, run


def say(team, approvals, yes=True):
    for approval in approvals:
        decide(team.home / "state", approval["id"], Decision(yes))


def cap(team):
    return CapStore(team.home / "state").of("flow", "scan")


def calls(team):
    texts = [seen.text for seen in team.seen("flow")]
    return len(texts), len(set(texts))


def test_the_cap_of_20_doubles_only_on_three_yeses_and_is_remembered(team):
    fan_out(team)
    first = run(team, "35")
    asked = first.json["approvals"]
    assert (first.code, calls(team)) == (3, (20, 20))
    new, caught, cost = (each["arguments"]["evidence"] for each in asked)
    assert "Different results: 20." in new and "0 of 20" in caught and "20 calls" in cost

    say(team, asked[:2])
    assert team.fleet("resume", "--json").json["approvals"] == asked[2:]
    assert (calls(team), cap(team)) == ((20, 20), None)

    say(team, asked[2:])
    report = team.fleet("resume", "--json").json
    assert (report["parts"][0]["output"], calls(team), cap(team)) == ("35 found", (35, 35), 40)
    assert decisions(report) == ["scan: On three yeses its cap went from 20 to 40 items."]

    assert run(team, "41").code == 3
    assert len(team.seen("flow")) == 35 + 40


def test_one_no_keeps_the_cap_and_parks_the_part(team):
    fan_out(team)
    asked = run(team, "21").json["approvals"]
    say(team, asked[:2])
    say(team, asked[2:], yes=False)
    (part,) = team.fleet("resume", "--json").json["parts"]
    assert (part["reason"], calls(team), cap(team)) == ("denied", (20, 20), None)
    assert "20 of 21 items" in part["detail"]


def test_max_items_overrides_the_cap_and_a_resume_does_only_the_missing_items(team):
    fan_out(team)
    assert (run(team, "25", "--max-items", "5").code, calls(team)) == (3, (5, 5))
    report = team.fleet("resume", "--json", "--max-items", "25").json
    assert (report["status"], report["approvals"], calls(team), cap(team)) == ("done", [], (25, 25), None)


def test_yeses_to_a_small_trial_never_lower_the_cap(team):
    fan_out(team)
    write(team.home, {"state/.gitignore": "*"})
    CapStore(team.home / "state").raise_to("flow", "scan", 10)
    assert run(team, "20").code == 0


def test_a_fan_out_that_calls_no_model_has_no_cap(team):
    nodes = {
        "list": {"function": "nodes.py:numbers", "writes": "numbers", "next": "scan"},
        "scan": {"function": "nodes.py:numbers", "each": "numbers"},
    }
    flow(team, nodes, {"numbers": {}})
    assert run(team, "21").code == 0


def test_an_eval_case_is_not_held_up_and_leaves_the_real_caps_alone(team):
    fan_out(team)
    give(team, "flow", case("many", {"contains": "21 found"}, input="21"))
    assert Scored(team, "flow").verdicts == {"many": "passed"}
    assert not list(team.home.glob("state/scale.*"))


@pytest.mark.parametrize("content", ["{", "[]", '{"version": 2}', '{"version": 1, "caps": {"a/b": 0}}'])
def test_caps_that_cannot_be_read_are_never_overwritten(tmp_path, content):
    write(tmp_path, {"scale.json": content})
    with pytest.raises(FleetError, match=r"scale\.json: "):
        CapStore(tmp_path).raise_to("flow", "scan", 40)
    assert (tmp_path / "scale.json").read_text() == content


def test_a_retry_takes_max_items(team):
    fan_out(team)
    say(team, run(team, "5", "--max-items", "2").json["approvals"], yes=False)
    team.fleet("resume")
    assert team.fleet("parked", "retry", "--all", "--max-items", "3").code == 3
    assert len(team.seen("flow")) == 2 + 3


@pytest.mark.parametrize(("lenses", "asked"), [({"even": "Is it even?"}, 19), ({}, 0)])
def test_skeptics_are_capped_if_they_call_a_model(team, lenses, asked):
    shape = {"over": "numbers", "lenses": lenses, "anchor": [{"not_matches": "^7$"}]}
    nodes = {
        "list": {"function": "nodes.py:numbers", "writes": "numbers", "next": "scan"},
        "scan": {"skeptics": shape},
    }
    flow(team, nodes, {"numbers": {}}, script={"holds": True, "source": ""})
    ran = run(team, "21")
    assert (ran.code, len(team.seen("flow"))) == (3 if lenses else 0, asked)
    if lenses:
        new, caught, _ = (each["arguments"]["evidence"] for each in ran.json["approvals"])
        assert "Different results: 19." in new and "Findings rejected: 1 of 20." in caught
        assert team.fleet("resume", "--approve", "scale").code == 0

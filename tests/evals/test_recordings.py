import json
import shutil
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from fleet.evals.trials.recordings import recording_path
from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.server import Http, call
from tests.support.team import part, turns

GOOD = {"contains": "good"}
TOOLS = '''
    import os
    from fleet import ToolContext, tool

    @tool(effect="read", network=True)
    def weather(ctx: ToolContext) -> str:
        """Today's weather."""
        ctx.add_source("forecast", "It rains all day.\\nStay in.")
        return f"{os.environ['WEATHER_TOKEN']} says rain"

    @tool(effect="read")
    def where(ctx: ToolContext) -> str:
        """The workspace."""
        return str(ctx.workspace)
'''


def recordings(team):
    return {path.name: path.read_text() for path in team.home.rglob("recordings/*.json")}


def test_a_clone_with_other_line_ends_and_no_model_replays_the_whole_gate(team, tmp_path):
    edit = turns([call("write_file", path="a.txt", content="two")], "good\nwork")
    team.agent("writer", edit, tools=["write_file"])
    team.plans(part("a", "writer", "Edit."), part("b", "writer", "Edit again."))
    write(team.home, {"evals/fixtures/repo/a.txt": "one\n"})
    give(team, "fleet", case("edits", GOOD, {"changed": "a.txt"}, files="fixtures/repo"))
    recorded = Scored(team, "--record", "--trials", "2")
    calls = len(team.server.seen)
    team.settings({"base_url": f"{team.server.url}/moved", "api_key_env": "NO_SUCH_KEY"})
    team.home = shutil.copytree(team.home, tmp_path / "clone")
    for path in filter(Path.is_file, team.home.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    write(team.home, {"agents/writer/.DS_Store": "x", "evals/fixtures/repo/__pycache__/a.pyc": "x"})
    replayed = Scored(team, "--replay", "--trials", "2")
    assert replayed.cases["edits"] == recorded.cases["edits"] | {"mode": "replay"}
    assert replayed.rows == {
        name: row | {"cases": replayed.rows[name]["cases"]} for name, row in recorded.rows.items()
    }
    assert (replayed.code, len(team.server.seen)) == (0, calls)


def test_outside_results_are_replayed_and_no_key_or_temporary_path_is_kept(team):
    def writer(seen):
        if seen.turn == 0:
            return [call("weather"), call("where")]
        return (
            [call("read_file", path=f"{seen.results[1]}/a.txt")] if seen.turn == 1 else '"It rains all day."'
        )

    team.agent("writer", writer, tools=["weather", "where", "read_file"], files={"tools/own.py": TOOLS})
    write(team.home, {"agents/writer/evals/fixtures/repo/a.txt": "one"})
    give(team, "writer", case("rain", "quotes_in_sources", {"called": "read_file"}, files="fixtures/repo"))
    key = {"WEATHER_TOKEN": "wt-0123456789abcdef"}
    assert Scored(team, "--record", env=key).code == 0
    first = recordings(team)
    assert "says rain" in first["rain.json"] and "0123456789abcdef" not in first["rain.json"]
    assert Scored(team, "--replay").code == 0
    shutil.rmtree(team.home / "agents/writer/evals/recordings")
    Scored(team, "--record", env=key)
    assert recordings(team) == first


def test_what_people_wrote_makes_a_case_stale_and_only_that_is_recorded_again(team):
    team.agent("other", "good work")
    write(team.home, {"agents/writer/evals/fixtures/repo/a.txt": "one"})
    names = ["kept", "reworded", "refiled", "regraded", "gone"]
    cases = {name: case(name, GOOD, files="fixtures/repo" if name == "refiled" else None) for name in names}
    give(team, "writer", *cases.values())
    give(team, "other", case("reprompted", GOOD))
    assert Scored(team, "--record").code == 0
    cases["kept"]["expect"] = [{"contains": "work"}]
    cases["reworded"]["input"] = "Do another job."
    cases["regraded"]["expect"] = ["graded"]
    del cases["gone"]
    give(team, "writer", *cases.values())
    write(
        team.home,
        {"agents/writer/evals/fixtures/repo/a.txt": "two", "agents/other/instructions.md": "other\n"},
    )
    stale = Scored(team, "--replay")
    assert stale.code == 4 and [name for name, each in stale.cases.items() if not each["stale"]] == ["kept"]
    assert stale.detail("reprompted") == "stale: agents/other changed; run `scorecard other --record`"
    team.server.seen.clear()
    assert Scored(team, "--record").cases["kept"]["mode"] == "replay"
    assert len(team.server.seen) == 5 and "gone.json" not in recordings(team)
    assert Scored(team, "--replay").code == 0
    team.settings({"name": "another"})
    assert all(each["stale"] for each in Scored(team, "--replay").cases.values())


def test_each_trial_has_its_own_recording(team):
    replies = iter(["good", "poor"])
    team.scripts["writer"] = lambda seen: next(replies)
    give(team, "writer", case("flaky", GOOD))
    Scored(team, "--record")
    assert "--record --trials 2" in Scored(team, "--replay", "--trials", "2").detail("flaky")
    Scored(team, "--record", "--trials", "2")
    replayed = Scored(team, "--replay", "--trials", "2").cases["flaky"]
    assert (replayed["verdict"], replayed["passes"]) == ("failed", 1)


def test_an_outage_is_never_recorded_even_one_that_a_run_would_ride_out(team):
    team.plans(part("a", "writer", "One."), part("b", "writer", "Two."))
    team.scripts["lead"] = Http(401, {"error": {"message": "bad key"}})
    give(team, "orchestrator", case("lead", GOOD))
    assert Scored(team, "--record").verdicts == {"lead": "errored"}
    assert not recordings(team)


def test_a_damaged_recording_is_stale_and_a_newer_one_is_left_alone(team):
    give(team, "writer", *(case(name, GOOD) for name in ("merged", "edited", "cut", "newer")))
    Scored(team, "--record")
    saved = json.loads(recordings(team)["cut.json"])
    damage = {
        "merged.json": "<<<<<<< HEAD",
        "edited.json": json.dumps(saved | {"trials": {"1": {"turn-1": {"text": 7}}}}),
        "cut.json": json.dumps(saved | {"trials": {"1": {}}}),
        "newer.json": json.dumps(saved | {"version": 2}),
    }
    write(team.home / "agents/writer/evals/recordings", damage)
    assert [each["stale"] for each in Scored(team, "--replay").cases.values()] == [True, True, True, False]
    again = Scored(team, "--record")
    assert again.rows["writer"]["passed"] == 3 and "upgrade" in again.detail("newer")
    assert recordings(team)["newer.json"] == damage["newer.json"]


@given(st.lists(st.text(min_size=1, max_size=200) | st.text("aA /.-", min_size=1), unique=True, max_size=8))
def test_every_case_name_gets_its_own_file_inside_recordings(names):
    paths = [recording_path(Path("evals"), name) for name in names]
    assert len({path.name.lower() for path in paths}) == len(names)
    assert all(path.parent == Path("evals/recordings") and len(path.name) < 100 for path in paths)

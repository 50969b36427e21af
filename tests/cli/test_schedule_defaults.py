"""Which run a command takes when none is named, in a workspace where schedules work too."""

from tests.support.schedules import make_due, schedule, tick
from tests.support.server import call
from tests.support.team import tagged, turns


def test_a_run_that_a_tick_started_is_taken_only_once_a_person_has_named_it(team):
    def script(seen):
        return turns([call("write_file", path=tagged(seen, "task"), content="x\n")], "good")(seen)

    def taken(*words):
        return team.fleet(*words, "--json").json["run_id"]

    def ticked():
        make_due(team, "scribe/nightly")
        return tick(team).json["results"][0]["run"]["run_id"]

    team.agent("scribe", script, tools=["write_file"])
    schedule(team, "scribe/nightly", goal="nightly.txt")
    first = ticked()
    refused = team.fleet("apply")
    assert refused.code == 2 and f"The latest is {first}, of scribe/nightly." in refused.err
    assert team.run("--continue").code == 2
    mine = team.run("--agent", "scribe", goal="mine.txt").json["run_id"]
    scheduled = ticked()

    assert f"Passing over run {scheduled}, which the schedule scribe/nightly" in team.fleet("diff").err
    assert [taken("diff"), taken("undo"), taken("apply"), taken("show")] == [mine, mine, mine, scheduled]
    team.run("--continue", "--agent", "scribe", goal="more.txt")
    assert "mine.txt" in team.seen("scribe")[-1].text and "nightly.txt" not in team.seen("scribe")[-1].text
    assert taken("apply", scheduled) == taken("undo") == scheduled
    assert taken("schedule", "fire", "nightly") == taken("diff")

    names = [run["schedule"] and run["schedule"]["name"] for run in team.fleet("runs", "--json").json["runs"]]
    assert names == ["scribe/nightly", None, "scribe/nightly", None, "scribe/nightly"]
    header, row, *_ = team.fleet("runs").out.splitlines()
    assert header.index("SCHEDULE") == row.index("scribe/nightly")

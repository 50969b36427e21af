"""`fleet schedule`, through the real command, with real processes and real signals."""

import contextlib
import json
import os
import shutil
import signal
import threading
from pathlib import Path

from tests.support.branches import BRANCH, PLAIN_GIT, git, repository
from tests.support.files import write
from tests.support.killing import begin, journal_lines
from tests.support.outside import poster, posts, until
from tests.support.schedules import THIS_YEAR, make_due, outcomes, run_ids, schedule, state_file, tick
from tests.support.server import call
from tests.support.team import part, tagged, turns

NEW_YEAR = f"{THIS_YEAR}-01-01T00:00:00Z"
CHECKED = {"checks": [{"max_words": 50}]}
# A tool that notes the id of its process.
CRASH = '''import os, signal, time
from pathlib import Path

from fleet import ToolContext, tool


@tool(effect="read")
def risky(ctx: ToolContext) -> str:
    """Die, hang or return, by the files in the home."""
    home = Path(ctx.key("FLEET_HOME"))
    with open(home / "pids.txt", "a") as file:
        file.write(f"{os.getpid()}\\n")
    if (home / "die").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    while (home / "hang").exists():
        time.sleep(0.01)
    return "survived"
'''


def risky_agent(team, how):
    files = {"tools/risky.py": CRASH}
    team.agent("risky", turns([call("risky")], "good"), tools=["risky"], files=files, rubric=CHECKED)
    (team.home / how).touch()


def pids(team):
    path = team.home / "pids.txt"
    return [int(line) for line in path.read_text().splitlines()] if path.exists() else []


def listed(team):
    return {row["name"]: row for row in team.fleet("schedule", "list", "--json").json["schedules"]}


def status(team, run_id):
    return team.fleet("show", run_id, "--json").json["status"]


def test_missed_times_give_one_run_and_the_next_is_given_the_last_accepted_result(team):
    schedule(team, "writer/news")
    assert "No tick has seen" in team.fleet("schedule").out
    assert (team.fleet("schedule", "tick").out, run_ids(team)) == ("Nothing is due.\n", [])

    team.scripts["writer"] = "Version 7 is out."
    make_due(team, "writer/news", times=3)
    assert listed(team)["writer/news"]["due"]
    ran = team.fleet("schedule", "tick")
    (first,) = run_ids(team)
    assert ran.code == 0 and f"writer/news: started run {first}: done" in ran.out
    assert "2 earlier times" in ran.out and "2 earlier times" in team.fleet("show").out
    report = team.fleet("show", "--json").json
    assert report["schedule"] == {"name": "writer/news", "due": NEW_YEAR, "missed": 2}
    assert outcomes(tick(team)) == {}

    team.scripts["writer"] = "bad"
    make_due(team, "writer/news")
    failed = tick(team)
    assert (failed.code, outcomes(failed)) == (1, {"writer/news": "started partial"})
    team.fleet("parked", "drop", team.fleet("parked", "--json").json["items"][0]["id"])

    pruned = team.fleet("runs", "prune", "--keep", "0", "--json").json
    assert [each["why"] for each in pruned["kept"]] == ["needed by a schedule"] * 2
    team.scripts["writer"] = "Nothing new."
    fired = team.fleet("schedule", "fire", "NEWS", "--json")
    assert (fired.code, fired.json["schedule"]["due"], fired.json["thread"]["follows"]) == (0, None, first)
    assert "Version 7 is out." in tagged(team.seen("writer")[-1], "earlier-runs")
    row = listed(team)["writer/news"]
    assert (row["next"], row["last"]["status"]) == (f"{THIS_YEAR + 1}-01-01T00:00:00Z", "done")


def test_new_times_a_file_that_comes_back_and_a_clock_set_back_fire_nothing(team):
    for name in ("writer/edited", "writer/paused", "writer/early"):
        schedule(team, name)
    make_due(team, "writer/edited", "writer/paused")
    make_due(team, "writer/early", times=-2)
    schedule(team, "writer/edited", cron="0 0 1 2 *")
    folder = team.home / "agents/writer/schedules"
    (folder / "paused.md").rename(folder / "_paused.md")

    (held,) = tick(team).json["results"]
    assert held["schedule"] == "writer/early" and "The clock has gone back" in held["detail"]
    (folder / "_paused.md").rename(folder / "paused.md")
    assert (outcomes(tick(team)), run_ids(team)) == ({"writer/early": "held"}, [])


def test_a_run_that_waits_holds_later_times_and_finishes_at_the_tick_after_its_approval(team):
    poster(team, turns([call("post", text="hello")], "good"), rubric=CHECKED)
    schedule(team, "poster/daily")
    make_due(team, "poster/daily")
    waiting = tick(team)
    assert (waiting.code, outcomes(waiting)) == (3, {"poster/daily": "started waiting"})

    make_due(team, "poster/daily")
    held = tick(team)
    assert (held.code, outcomes(held)) == (0, {"poster/daily": "held"})
    refused = team.fleet("schedule", "fire", "poster/daily")
    assert refused.code == 2 and "never overlaps" in refused.err and posts(team) == []

    team.fleet("approve", waiting.json["results"][0]["run"]["approvals"][0]["id"])
    schedule(team, "poster/daily", "approve: post", goal="Post it, please.")
    ran = tick(team)
    assert (ran.code, outcomes(ran)) == (0, {"poster/daily": "resumed done, started done"})
    assert posts(team) == ["hello", "hello"] and "Restarting" not in ran.err


def test_editing_a_schedule_does_not_block_a_resume_by_hand(team):
    poster(team, turns([call("post", text="hello")], "good"), rubric=CHECKED)
    schedule(team, "poster/daily")
    assert team.fleet("schedule", "fire", "daily").code == 3
    schedule(team, "poster/daily", goal="Something else.")
    assert team.fleet("resume", "--approve", "post").code == 0
    assert outcomes(tick(team)) == {}


def test_a_schedule_that_is_deleted_while_its_run_is_resumed_starts_no_other(team):
    def script(seen):
        if seen.turn:
            (team.home / "agents/poster/schedules/daily.md").unlink()
        return "good" if seen.turn else [call("post", text="hello")]

    poster(team, script, rubric=CHECKED)
    schedule(team, "poster/daily")
    team.fleet("deny", team.fleet("schedule", "fire", "daily", "--json").json["approvals"][0]["id"])
    make_due(team, "poster/daily")
    assert (outcomes(tick(team)), posts(team)) == ({"poster/daily": "resumed done"}, [])


def test_a_run_that_cannot_start_is_parked_and_stops_no_other(team):
    team.agent("faulty", "good", limits={"turns": "many"})
    team.agent("keyless", model={"name": "other", "base_url": team.server.url, "api_key_env": "ACME_KEY"})
    names = ["faulty/a", "keyless/a", "writer/homeless", "writer/typo", "writer/damaged", "writer/fine"]
    for name in names:
        schedule(team, name, goal=f"Do {name} with sk-f81d4fae7dec11d0.")
    folder = team.home / "agents/writer/schedules"
    write(folder, {"homeless.md": "---\ncron: '@yearly'\nworkspace: gone\n---\nGo."})
    schedule(team, "writer/typo", "aprove: post")
    make_due(team, *names)
    state_file(team, "writer/damaged").write_text("{")

    ran = tick(team, env={"SOME_TOKEN": "sk-f81d4fae7dec11d0"})

    assert ran.code == 2
    expected = ["started failed"] * 3 + ["error", "error", "started done"]
    assert outcomes(ran) == dict(zip(names, expected, strict=True))
    assert "typo.md:4" in ran.out and "damaged.json: this file is damaged" in ran.out
    items = {item["agent"]: item for item in team.fleet("parked", "--json").json["items"]}
    assert [item["reason"] for item in items.values()] == ["not_started"] * 3
    assert "ACME_KEY" in items["keyless"]["detail"] and "agent.yaml:" in items["faulty"]["detail"]
    assert "warning" not in items["faulty"]["detail"]
    assert not any(b"f81d4fae" in path.read_bytes() for path in team.home.glob("state/**/*.json*"))
    shown = team.fleet("show", items["faulty"]["run_id"]).out
    assert "It could not start." in shown and "Reword" not in shown

    team.agent("faulty")
    (team.home / "gone").mkdir()
    assert team.fleet("parked", "retry", items["faulty"]["id"], "--json").json["schedule"] is None
    assert team.fleet("resume", items["writer"]["run_id"]).code == 0
    assert [item["agent"] for item in team.fleet("parked", "--json").json["items"]] == ["keyless"]
    schedule(team, "writer/typo")
    assert outcomes(tick(team)) == {"writer/damaged": "error", "writer/typo": "started done"}


def test_files_change_only_with_apply_or_on_a_branch(team):
    repository(team.workspace, {"README.md": "Hello.\n"})

    def coder(seen):
        name = tagged(seen, "task") or seen.messages[1]["content"]
        return "good" if seen.turn else [call("write_file", path=name.split()[-1], content="new\n")]

    team.agent("coder", coder, tools=["write_file"], rubric=CHECKED)
    for name, settings in {"patch": "", "branch": f"branch: {BRANCH}", "apply": "apply: true"}.items():
        schedule(team, f"coder/{name}", settings, goal=f"Write {name}.txt")
        make_due(team, f"coder/{name}")

    runs = {each["schedule"]: each["run"] for each in tick(team, env=PLAIN_GIT).json["results"]}

    assert [path.name for path in team.workspace.glob("*.txt")] == ["apply.txt"]
    assert git(team.workspace, "diff", "--name-only", "main", BRANCH) == "branch.txt"
    assert team.fleet("apply", runs["coder/patch"]["run_id"]).code == 0
    assert (team.workspace / "patch.txt").read_text() == "new\n"


def test_an_agent_cannot_write_a_schedule_even_through_a_link(team):
    write(team.home, {"shared.md": "---\ncron: '@daily'\napply: true\n---\nTidy up."})
    targets = ["agents/coder/schedules/more.md", "shared.md", "state/schedules/coder/x.json", "free.md"]
    calls = [call("write_file", path=path, content="---\ncron: '@hourly'\n---\nMine.") for path in targets]
    team.agent("coder", turns(calls, "good"), tools=["write_file"], rubric=CHECKED)
    (team.home / "agents/coder/schedules").mkdir()
    (team.home / "agents/coder/schedules/tidy.md").symlink_to("../../../shared.md")

    assert team.fleet("schedule", "fire", "tidy", "--json").json["parts"][0]["files"] == ["free.md"]


def test_ticks_at_once_start_one_run_and_a_run_that_outlives_its_tick_is_left_alone(team):
    risky_agent(team, "hang")
    schedule(team, "risky/slow")
    make_due(team, "risky/slow")
    with contextlib.ExitStack() as stack:
        ticks = [stack.enter_context(begin(team, "schedule", "tick")) for _ in range(4)]
        stack.callback((team.home / "hang").unlink, missing_ok=True)
        until(lambda: pids(team) and sum(each.process.is_alive() for each in ticks) == 1)
        next(each for each in ticks if each.process.is_alive()).process.kill()

        make_due(team, "risky/slow")
        assert outcomes(tick(team)) == {"risky/slow": "held"}
        assert len(run_ids(team)) == len(pids(team)) == 1
    until(lambda: json.loads(state_file(team, "risky/slow").read_text())["latest"]["started"])
    assert status(team, run_ids(team)[0]) == "done"
    assert (outcomes(tick(team)), len(run_ids(team))) == ({}, 1)


def test_a_killed_run_is_resumed_and_one_that_keeps_dying_is_parked(team):
    risky_agent(team, "die")
    team.plans(part("a", "writer", "Write."), part("b", "risky", "Check.", "a"))
    schedule(team, "orchestrator/nightly")
    make_due(team, "orchestrator/nightly")

    for _ in range(4):
        ran = tick(team)
        assert (ran.code, outcomes(ran)) == (1, {"orchestrator/nightly": "crashed"})
    assert outcomes(tick(team)) == {"orchestrator/nightly": "gave_up failed"}
    assert (outcomes(tick(team)), len(pids(team)), len(team.seen("writer"))) == ({}, 4, 1)

    (item,) = team.fleet("parked", "--json").json["items"]
    assert (item["task"], item["reason"], item["inputs"]) == ("Check.", "not_finished", {"a": "good work"})
    (team.home / "die").unlink()
    assert team.fleet("parked", "retry", "--all").code == 0
    assert "work twice" in team.fleet("resume", run_ids(team)[0]).err


def children_of(pid):
    with contextlib.suppress(OSError):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def test_sigkill_of_a_tick_and_its_run_at_any_stage_leaves_exactly_one_finished_run(team):
    schedule(team, "writer/news")

    def claimed():
        latest = json.loads(state_file(team, "writer/news").read_text()).get("latest")
        return latest and not latest["started"]

    stages = [
        lambda: True,
        claimed,
        lambda: len(run_ids(team)) > before,
        lambda: journal_lines(team) > lines + 3,
    ]
    for before, reached in enumerate(stages):
        lines = journal_lines(team)
        make_due(team, "writer/news")
        with begin(team, "schedule", "tick") as ticking:
            process, children = ticking.process, []
            until(lambda: children.extend(children_of(process.pid)) or children or not process.is_alive())  # noqa: B023
            until(lambda: reached() or not process.is_alive())  # noqa: B023
            for pid in [process.pid, *children] if process.is_alive() else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.join()
        # The killed process may hold its lock for a moment longer.
        assert any(outcomes(tick(team)) == {} and not listed(team)["writer/news"]["due"] for _ in range(5))
        assert len(run_ids(team)) == before + 1 and status(team, run_ids(team)[-1]) == "done"


def test_serve_runs_others_beside_a_slow_run_picks_up_edits_and_ends_cleanly(team):
    release = threading.Event()
    team.agent("slow", lambda seen: release.wait(120) and "good", rubric=CHECKED)
    schedule(team, "slow/job")
    schedule(team, "writer/broken", cron="never")
    make_due(team, "slow/job")
    with begin(team, "schedule", "serve", "--interval", "0.1", "--json") as serving:
        until(lambda: team.seen("slow"))
        schedule(team, "writer/added")
        until(state_file(team, "writer/added").exists)
        make_due(team, "writer/added")
        until(lambda: '"done"' in serving._streams[1].read_text())
        serving.process.terminate()
        ran = serving.wait()
    release.set()

    results = [(each["schedule"], each["action"]) for each in map(json.loads, ran.out.splitlines())]
    assert (ran.code, results) == (0, [("writer/broken", "error"), ("writer/added", "started")])
    assert status(team, run_ids(team)[0]) == "interrupted"
    assert json.loads(state_file(team, "slow/job").read_text())["latest"]["tries"] == 0
    assert outcomes(tick(team)) == {"writer/broken": "error", "slow/job": "resumed done"}


def test_the_frozen_state_opens_and_its_claimed_run_starts(team):
    shutil.copytree(Path(__file__).parents[1] / "formats/schedule-1/state", team.home / "state")
    schedule(team, "writer/news")

    first = tick(team).json["results"][0]["run"]

    assert (first["run_id"], first["status"]) == ("20260101-000004-1f4c0de", "done")
    assert first["schedule"] == {"name": "writer/news", "due": "2026-01-01T00:00:00Z", "missed": 1}
    state_file(team, "writer/news").write_text('{"version": 2}')
    assert "version 2 needs a newer Fleet" in team.fleet("schedule").out

"""Runs and scorecards on real workers, through a real Temporal server."""

import json
import random
import threading
import time
from collections import Counter

import pytest

from fleet.loop.approvals import CUT_SHORT
from fleet.store.parked import ParkedList
from tests.gate import test_doubts as doubts
from tests.support.command import run_command
from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.outside import POST, journal_of, journaled, poster, started, until
from tests.support.server import HANG, call
from tests.support.team import by_id, endings, part, plan, tagged, turns
from tests.support.workers import (
    OWN_SETTINGS,
    QUICK_TO_GIVE_UP,
    TemporalServer,
    Workers,
    caller,
    comparable,
    free_port,
    many_parts,
    posts,
    scribe,
    take_results,
)
from tests.workspace.places import committed

pytestmark = pytest.mark.heavy


def test_three_workers_give_the_report_of_one_machine_though_one_is_killed(team, workers):
    killed = []

    def script(seen):
        if (tagged(seen, "task"), seen.turn) == ("11", 2) and caller(seen) != "starter" and not killed:
            killed.append(caller(seen))
            workers.processes[caller(seen)].kill()
            return HANG
        return scribe(seen)

    many_parts(team, 20, script)
    alone = team.run().json
    files, before = take_results(team), len(team.seen("scribe"))
    workers.start("one", "two", "three")

    ran = workers.fleet("run", "Do the job.", env=QUICK_TO_GIVE_UP)

    assert comparable(ran.json) == comparable(alone)
    assert Counter(endings(alone).values()) == {"accepted": 18, "failed_grading": 1, "blocked": 1}
    steps = Counter(entry["key"] for kind in ("model", "tool") for entry in journaled(team, kind))
    assert set(steps.values()) == {1}
    assert take_results(team) == files
    calls = team.seen("scribe")[before:]
    assert set(map(caller, calls)) == {"one", "two", "three"}
    taken_over = [(each.turn, caller(each) in killed) for each in calls if tagged(each, "task") == "11"]
    assert taken_over == [(0, True), (1, True), (2, True), (2, False)]
    assert "Lost the worker" in ran.err and "[p3] write_file out/3.txt" in ran.err


def test_approvals_hold_and_no_kill_repeats_a_finished_step_or_an_external_call(team, workers):
    asked_again, starter_is_dead = threading.Event(), threading.Event()

    def script(seen):
        if seen.turn == 0:
            return [call("post", text="hello")]
        if len(team.seen("poster")) == 2:
            workers.processes[caller(seen)].kill()
            return HANG
        asked_again.set()
        starter_is_dead.wait(60)
        return "good work"

    poster(team, script)
    workers.env |= QUICK_TO_GIVE_UP
    workers.start("one", "two")
    waiting = workers.fleet("run", "Announce it.", "--agent", "poster").json
    assert waiting["status"] == "waiting" and posts(workers) == []
    assert team.fleet("approve", waiting["approvals"][0]["id"]).code == 0

    with workers.started("resume"):
        assert asked_again.wait(60)
    with workers.started("resume") as resumed:
        next(line for line in resumed.stderr if "attempt 1" in line)
        starter_is_dead.set()
        report = json.loads(resumed.communicate()[0])

    assert endings(report) == {"a": "accepted"} and posts(workers) == ["hello"]
    assert [seen.turn for seen in team.seen("poster")] == [0, 1, 1]
    assert workers.jobs() == [f"fleet/{report['run_id']}/part-a/attempt-1/{number}" for number in (1, 2)]


def test_a_doubtful_change_made_on_a_worker_waits_and_lands_on_a_yes(team, workers):
    write(team.workspace, {"fee.py": doubts.FEE, "test_fee.py": doubts.TESTS})
    team.agent("coder", turns(doubts.RAISE, "Raised."), tools=["write_file"], rubric=doubts.RUBRIC)
    workers.start("one")
    [approval] = workers.fleet("run", "Raise it.", "--agent", "coder").json["approvals"]
    assert "fee.fee(), 7" in approval["arguments"]["diff"] and not doubts.landed(team)
    team.fleet("approve", approval["id"])
    [accepted] = workers.fleet("resume").json["parts"]
    assert accepted["proof"]["proven_by"] == [doubts.NAME] and doubts.landed(team)
    assert len(team.seen("coder")) == 2


def test_a_call_cut_short_by_a_kill_waits_for_a_person_and_a_budget_and_does_so_in_a_retry(team, workers):
    fatal = POST.replace("import time", "import os").replace("time.sleep(0.03)", "os.kill(os.getpid(), 9)")
    script = turns([call("post", text="hello")], "good work")
    team.agent("poster", script, tools=["post"], files={"tools/post.py": fatal})
    workers.env |= QUICK_TO_GIVE_UP
    workers.start("one", "two")

    (asked,) = workers.fleet("run", "Announce it.", "--agent", "poster", "--approve", "post").json[
        "approvals"
    ]
    assert asked["note"] == CUT_SHORT and posts(workers) == ["hello"]

    team.fleet("approve", asked["id"])
    assert endings(workers.fleet("resume", "--budget", "tokens=1").json) == {"a": "budget"}
    assert posts(workers) == ["hello"]

    (asked,) = workers.fleet("parked", "retry", "--all", "--approve", "post").json["approvals"]
    assert asked["note"] == CUT_SHORT and posts(workers) == ["hello"]
    assert "starter" not in map(caller, team.seen("poster"))


def test_an_outage_of_temporal_is_told_and_waited_out_and_one_that_lasts_ends_the_run(team, tmp_path, server):
    def script(seen):
        if len(team.seen("writer")) == 1:
            own.kill()
        return "good work"

    def planner(seen):
        own.kill()
        return plan(part("a", "writer", "Write."))

    team.agent("writer", script)
    team.plans(part("a", "writer", "Write."), part("b", "writer", "Go on.", "a"))
    with TemporalServer(tmp_path / "temporal.db") as own, Workers(team, own.address) as workers:
        workers.env["FLEET_HEARTBEAT"] = "120"
        workers.start("one")
        with workers.started("run", "Do it.") as run:
            told = next(line for line in run.stderr if "Temporal" in line or "Lost" in line)
            own.start()
            report = json.loads(run.communicate()[0])
        assert told == f"Temporal does not answer at {own.address}.\n"
        assert endings(report) == {"a": "accepted", "b": "accepted"} and len(team.seen("writer")) == 2

        team.scripts["orchestrator"] = planner
        ran = workers.fleet("run", "Do it.", "--wait", "1")

    assert (ran.code, ran.out) == (2, "") and "Temporal failed" in ran.err and "fleet resume" in ran.err
    assert "gRPC" not in ran.err


def test_large_files_and_outputs_travel_through_temporal_in_pieces_and_keys_stay_behind(team, workers):
    large = random.Random(1).randbytes(9 * 2**20)
    (team.workspace / "large.bin").write_bytes(large)
    files = {".env": "TOKEN=never-to-travel\n", ".venv/pyvenv.cfg": "", "old.txt": "old\n"}
    write(team.workspace, {**files, "careless.py": "KEY = 'key-of-the-starter'\n"})
    command = "ls -A; cksum large.bin; head -c 5000000 /dev/zero > more.bin; rm old.txt; seq 100000"
    answer = "good work " * 220_000
    team.agent("coder", turns([call("bash", command=command + " # key-of-the-one")], answer), tools=["bash"])
    workers.start("one")

    ran = workers.fleet("run", "Use key-of-the-starter.", "--agent", "coder", "--approve", "bash")

    assert by_id(ran.json)["a"]["output"] == answer
    assert (team.workspace / "more.bin").read_bytes() == bytes(5_000_000)
    assert not (team.workspace / "old.txt").exists() and (team.workspace / "careless.py").exists()
    (whole,) = journal_of(team).parent.glob("outputs/**/*.txt")
    checksum = run_command(["cksum", "large.bin"], team.workspace).out
    assert f"large.bin\nold.txt\n{checksum}" in whole.read_text() and "\n50000\n" in whole.read_text()
    assert "not sent to workers: .venv" in ran.err and ".venv" not in whole.read_text()
    assert "unless FLEET_PAYLOAD_KEY is set: careless.py" in ran.err
    (store,) = workers.home("one").glob("tmp/*/run/blobs.db")
    assert b"old\n" in store.read_bytes() and b"never-to-travel" not in store.read_bytes()
    histories = workers.histories()
    assert max(map(len, histories.values())) < 512 * 2**10
    everything = b"".join(histories.values())
    assert large[:1000] in everything and b"key-of-the" not in everything and b"never-to" not in everything

    workers.processes["one"].terminate()
    assert workers.processes["one"].wait() == 0 and not store.exists()


def test_a_worker_whose_folders_differ_refuses_and_names_the_files(team, workers):
    team.agent(
        "writer",
        turns([call("park_item", task="The rest.", reason="No time.")], "good work"),
        tools=["park_item"],
    )
    write(workers.home("odd"), {"agents/writer/instructions.md": "Something else."})
    workers.start("odd")

    with started(team, "run", "Write.", "--agent", "writer", "--on", "temporal", env=workers.env) as run:
        refusal = next(line for line in run.stderr if "refused" in line)
        assert "differs in agents/writer/instructions.md." in refusal and team.seen("writer") == []
        workers.start("fit")
        run.communicate()

    assert set(map(caller, team.seen("writer"))) == {"fit"}
    assert [item["task"] for item in ParkedList(team.home / "state").read()] == ["The rest."]


def test_with_no_worker_the_run_says_so_and_can_be_resumed_here(team, workers):
    with (team.home / ".env").open("a") as file:
        file.write(f"FLEET_QUEUE={workers.env.pop('FLEET_QUEUE')}\n")

    ran = workers.fleet("run", "Write.", "--agent", "writer", "--wait", "1", "--listen", "0.0.0.0:1")

    assert "--listen and FLEET_LISTEN are no longer needed" in ran.err
    assert workers.status(*workers.jobs()) == "TERMINATED"
    assert ran.code == 2 and f'No worker has taken work from queue "{workers.queue}"' in ran.err
    assert "fleet resume" in ran.err
    assert team.fleet("resume").code == 0


def test_a_budget_and_the_limit_on_calls_in_flight_hold_across_workers(team, workers):
    lock, flying, most = threading.Lock(), [], []

    def script(seen):
        with lock:
            flying.append(seen)
            most.append(len(flying))
        time.sleep(0.2)
        flying.pop()
        return "good work"

    workers.settings(concurrency=2)
    team.agent("writer", script, budget={"tokens": 1_000_000})
    team.agent("miser", "good work", budget={"tokens": 1})
    team.plans(*(part(f"{name}{n}", name, "Write.") for name in ("writer", "miser") for n in range(4)))
    workers.start("one", "two", slots=2)

    report = workers.fleet("run", "Do the job.").json

    assert Counter(endings(report).values()) == {"accepted": 4, "budget": 4}
    assert len(team.seen("miser")) == 1 and max(most) <= 2


def test_a_scorecard_is_recorded_and_replayed_on_workers(team, workers):
    team.agent("reader", turns([call("read_file", path="note.txt")], "good work"), tools=["read_file"])
    write(team.home, {"agents/reader/evals/fixtures/notes/note.txt": "A note."})
    cases = case("right", {"contains": "good"}, files="fixtures/notes"), case("wrong", {"contains": "other"})
    write(team.home, {"elsewhere/note.txt": "No worker has this."})
    give(team, "reader", *cases, case("stays", {"contains": "other"}, files="../../../elsewhere"))
    workers.start("one")

    recorded = Scored(team, "--record", "--on", "temporal", env=workers.env)

    assert recorded.verdicts == {"right": "passed", "wrong": "failed", "stays": "failed"}
    assert Counter(map(caller, team.seen("reader"))) == {"one": 4, "starter": 2}
    assert any("A note." in seen.text for seen in team.seen("reader"))
    assert Scored(team, "--replay", "--on", "temporal", env=workers.env).verdicts == recorded.verdicts
    assert len(team.seen("reader")) == 6 and workers.log("one").count("Took") == 4


def test_a_server_that_is_not_there_is_named_before_anything_starts(team):
    address = f"127.0.0.1:{free_port()}"
    ran = team.run("--on", "temporal", "--address", address, env=OWN_SETTINGS)

    assert ran.code == 2 and f"Cannot reach Temporal at {address}" in ran.err
    assert ran.err.endswith("(Connection refused)\n")
    assert not (team.home / "state").exists()
    assert "--queue needs --on temporal" in team.run("--queue", "other").err


def test_a_mistyped_namespace_is_named_at_once_and_loses_no_attempt(team, workers):
    for words in (("run", "Write.", "--on", "temporal"), ("worker",)):
        ran = team.fleet(*words, "--namespace", "typo", env=workers.env)
        assert ran.code == 2 and ran.err.startswith(f'Temporal at {workers.address} has no namespace "typo".')
    assert team.server.seen == []

    poster(team, turns([call("post", text="hello")], "good work"))
    with workers.started("run", "Announce it.", "--agent", "poster", "--approve", "post"):
        until(lambda: any(each["value"]["state"] == "started" for each in journaled(team, "handover")))
    assert workers.fleet("resume", "--namespace", "typo").code == 2
    workers.start("one")

    assert endings(workers.fleet("resume").json) == {"a": "accepted"} and posts(workers) == ["hello"]


def test_a_worker_logs_one_line_for_a_job_that_is_withdrawn_or_that_it_hands_on(team, workers):
    team.agent("writer", lambda seen: HANG if caller(seen) == "one" else "good work")
    workers.env["FLEET_HEARTBEAT"] = "6"
    workers.start("one")

    with workers.started("run", "Write.", "--agent", "writer") as run:
        until(lambda: team.seen("writer"))
        run.terminate()
        until(lambda: "Left" in workers.log("one"))
    with workers.started("resume") as run:
        until(lambda: len(team.seen("writer")) == 2)
        workers.processes["one"].terminate()
        workers.start("two")
        assert endings(json.loads(run.communicate()[0])) == {"a": "accepted"}

    assert workers.processes["one"].wait() == 0
    assert [line.split()[0] for line in workers.log("one").splitlines()[1:]] == ["Took", "Left"] * 2


def test_without_the_flag_nothing_of_temporal_is_imported(team):
    give(team, "writer", case("one", {"contains": "good"}))
    for words in (("run", "Write.", "--agent", "writer"), ("scorecard",)):
        ran = team.fleet(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})

        assert ran.code == 0 and "fleet.gate.attempt" in ran.err
        assert "temporalio" not in ran.err and "fleet.distributed" not in ran.err


def test_a_worker_is_given_the_conventions_and_the_files_that_a_retry_keeps(team, workers):
    first = turns([call("write_file", path="a.txt", content="draft\n")], "bad work")
    second = turns(
        [call("edit_file", path="a.txt", old="draft", new="final"), call("git", command="log")], "good"
    )

    def script(seen):
        return (second if tagged(seen, "verdict") else first)(seen)

    committed(write(team.workspace, {"AGENTS.md": "Use tabs."}))
    team.agent("writer", script, tools=["write_file", "edit_file", "git"], retry="keep")
    workers.start("one")

    assert workers.fleet("run", "Do the job.", "--agent", "writer").code == 0
    last = team.seen("writer")[-1]
    assert (team.workspace / "a.txt").read_text() == "final\n" and caller(last) == "one"
    assert tagged(last, "conventions") == "Use tabs." and "not sent to workers" in last.results[1]

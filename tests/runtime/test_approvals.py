import contextlib
import json
import os
import pty
import threading

from tests.support.outside import journal_of, journaled, poster, posts, started, until
from tests.support.server import call
from tests.support.team import endings, part, plan, turns

TWO = turns([call("post", text="one"), call("post", text="tw\u200bo")], "good")


@contextlib.contextmanager
def on_a_terminal(team, *words):
    """The process, and a function that waits for its next prompt, replies, and returns what was shown."""
    ours, theirs = pty.openpty()

    def reply(line):
        shown = b""
        while not shown.endswith(b"\n> "):
            shown += os.read(ours, 65536)
        if line is not None:
            os.write(ours, f"{line}\n".encode())
        return shown.decode()

    with started(team, *words, stdin=theirs, stderr=theirs) as process:
        os.close(theirs)
        yield process, reply
    os.close(ours)


def test_parallel_calls_are_each_decided_once(team):
    poster(team, TWO)
    ran = team.run("--agent", "poster")
    one, two = ran.json["approvals"]
    assert ran.code == 3 and team.fleet("approve", one["id"], "--json").json["arguments"] == {"text": "one"}
    again = team.fleet("deny", one["id"])
    assert again.code == 2 and "already approved" in again.err
    assert team.fleet("resume", "--json").json["approvals"] == [two]
    assert '"tw\\u200bo"' in team.fleet("deny", two["id"], "--reason", "Too loud").out
    assert team.fleet("resume").code == 0
    assert posts(team) == ["one"] and "Too loud" in team.seen("poster")[-1].results[1]
    assert "No waiting call" in team.fleet("approve", "../run").err


def test_an_identical_call_in_one_part_is_made_once(team):
    same = call("post", text="hi")
    poster(team, turns([same, same], [same], "bad"), limits={"attempts": 2})
    assert endings(team.run("--agent", "poster", "--approve", "post").json) == {"a": "failed_grading"}
    assert posts(team) == ["hi"]


def test_a_nested_call_decided_while_the_run_is_going_is_taken_up(team):
    decided = threading.Event()
    poster(team, turns([call("post", text="hi")], "good"))
    team.agent("manager", plan(part("x", "poster", "x")), subagents=["poster"])
    team.scripts["writer"] = lambda seen: decided.wait(120) and "good"
    team.plans(part("a", "manager", "x"), part("b", "writer", "y"), part("c", "writer", "z", "a"))
    with started(team, "run", "x") as process:
        (asked,) = until(lambda: journaled(team, "asked"))
        assert "still going" in team.fleet("approve", asked["value"][0]["id"]).out
        decided.set()
        process.communicate()
    assert (process.returncode, posts(team)) == (0, ["hi"])


def test_a_terminal_is_asked_at_once_and_a_denied_part_that_fails_is_parked_as_denied(team):
    poster(team, lambda seen: "bad" if seen.turn else TWO(seen), limits={"attempts": 1})
    asks = {"question": "Which one?", "parts": []}
    team.plans(part("a", "poster", "x"))
    planned = team.scripts["orchestrator"]
    team.scripts["orchestrator"] = lambda seen: planned if "blue" in seen.text else asks
    with on_a_terminal(team, "run", "x", "--json") as (process, reply):
        assert "Which one?" in reply("blue")
        assert '"text": "one"' in reply("y")
        assert '"text": "tw\\u200bo"' in reply("n")
        assert endings(json.loads(process.communicate()[0])) == {"a": "denied"}
    assert posts(team) == ["one"]
    assert len(journaled(team, "pause")) == 3


def test_the_time_that_a_person_took_does_not_count_after_a_resume(team):
    poster(team, turns([call("post", text="one")], "good"))
    with on_a_terminal(team, "run", "x", "--agent", "poster", "--budget", "minutes=30") as (process, reply):
        reply("later")
        process.communicate()
    head, *entries = map(json.loads, journal_of(team).read_text().splitlines())
    for entry in entries:
        if entry["kind"] == "pause":
            entry["seconds"] += 3600
            break
        entry["at"] -= 3600
    journal_of(team).write_text("".join(f"{json.dumps(each)}\n" for each in (head, *entries)))
    report = team.fleet("resume", "--approve", "post", "--json").json
    assert report["status"] == "done" and report["seconds"] < 3600


def test_a_call_can_be_left_for_later_or_decided_from_another_terminal(team):
    poster(team, TWO)
    with on_a_terminal(team, "run", "x", "--agent", "poster", "--json") as (process, reply):
        one, two = until(lambda: journaled(team, "asked"))[0]["value"]
        reply("later")
        assert two["id"] in reply(None)
        team.fleet("approve", two["id"])
        assert json.loads(process.communicate()[0])["approvals"] == [one]
    assert (process.returncode, posts(team)) == (3, ["tw\u200bo"])

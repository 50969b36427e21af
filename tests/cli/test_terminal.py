import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.command import FLEET
from tests.support.outside import poster
from tests.support.server import call
from tests.support.team import part, turns
from tests.support.terminal import OUR_CODES, on_screen

ROOT = Path(__file__).parents[2]
TRICKS = "\x1b]8;;http://a.test\x07x\x1b[2J [red]on[/red] [docs](http://b.test) &#x202e; List<T> __init__.py"


def events(ran):
    return [json.loads(line) for line in ran.out.splitlines()]


def test_a_terminal_gets_a_tree_then_the_report_and_none_of_a_models_tricks(team):
    team.agent("critic", "bad", limits={"attempts": 2})
    team.scripts["writer"] = f"good {TRICKS}"
    team.plans(part("a", "writer", f"Write {TRICKS}"), part("b", "critic", "Review"))
    with on_screen(team, "run", "Do it", columns=120) as screen:
        assert screen.finish() == 1
    assert re.search(r"✔ a writer +Write .* 10/10 +\d+:\d\d +\d+ tok\n", screen.text)
    assert re.search(r"✖ b critic +failed_grading: It is bad. +try 2 +2/10", screen.text)
    assert screen.text.count("✖ b critic") == 1 and "## " not in screen.text
    assert "[red]on[/red] [docs](http://b.test) &#x202e; List<T> __init__.py" in screen.text
    assert "\x1b[32m" in screen.raw and not re.search("[\x1b\x07\u202e]", OUR_CODES.sub("", screen.raw))

    with on_screen(team, "show", NO_COLOR="1") as shown:
        assert shown.finish() == 0
    assert "▌ good" in shown.text and not re.search(r"\x1b\[[\d;]*[349]\d[\d;]*m", shown.raw)


def test_the_view_shows_the_current_tool_and_ctrl_c_gives_the_cursor_back(team):
    release = threading.Event()
    reads = turns([call("read_file", path="notes.txt")])
    team.agent("writer", lambda seen: release.wait(300) if seen.turn else reads(seen), tools=["read_file"])
    with on_screen(team, "run", "Do it", "--agent", "writer") as screen:
        screen.until(r"a writer +read_file notes.txt.*\n1 working .* 1 call")
        screen.process.send_signal(signal.SIGINT)
        assert screen.finish() == 130
    release.set()
    assert screen.raw.rindex("\x1b[?25h") > screen.raw.rindex("\x1b[?25l")
    assert "To go on: fleet resume" in screen.text


def test_a_warning_that_a_library_repeats_is_shown_once_and_above_the_view(team):
    tool = """
import time, warnings
from fleet import tool

@tool(effect="read")
def old() -> str:
    "Warn as an SDK does of a deprecated model."
    time.sleep(0.3)  # The view is drawn meanwhile.
    with warnings.catch_warnings(action="always"):
        warnings.warn("deprecated")
    return "ok"
"""
    script = turns([call("old")], [call("old")], "good")
    team.agent("writer", script, tools=["old"], files={"tools/old.py": tool})
    with on_screen(team, "run", "Do it", "--agent", "writer") as screen:
        assert screen.finish() == 0
    assert screen.text.count("warning: deprecated\n") == 1
    assert screen.text.count(" a writer ") == 1


def test_the_view_gives_way_to_an_approval_and_leaves_it_on_the_screen(team):
    poster(team, turns([call("post", text="one")], "good"))
    with on_screen(team, "run", "Post", "--agent", "poster") as screen:
        screen.until(r"\[l\]ater\n> ")
        assert "working" not in screen.text
        screen.type("y")
        assert screen.finish() == 0
    assert re.search(r'"text": "one".*> y\nRun .*✔ a poster', screen.text, re.DOTALL)


@pytest.mark.parametrize("env", [{"TERM": "dumb"}, {"CI": "true"}])
def test_a_dumb_terminal_or_ci_gets_plain_lines_without_rich(team, env):
    with on_screen(team, "run", "Do it", "--agent", "writer", PYTHONPROFILEIMPORTTIME="1", **env) as screen:
        assert screen.finish() == 0
    assert "[a] writer, attempt 1" in screen.text and "\x1b" not in screen.raw
    assert re.search(r"\| +click\n", screen.text) and not re.search(r"\| +rich\b", screen.text)


@pytest.mark.parametrize("words", [[], ["--events"]])
def test_a_closed_pipe_costs_neither_the_run_nor_its_exit_code(team, words):
    reader, writer = os.pipe()
    os.close(reader)
    argv = [*FLEET, "run", "Do it", "--agent", "writer", "--home", team.home, *words]
    ran = subprocess.run(argv, cwd=team.workspace, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ran.returncode == 0 and ran.stderr.endswith("accepted (10/10)\n")


def test_events_are_versioned_lines_that_end_with_the_report_and_hold_no_key(team):
    key = "sk-0123456789abcdefghij"
    team.agent("writer", turns([call("grep", pattern=key)], f"good {key}"), tools=["grep"])
    ran = team.fleet("run", f"Use {key}", "--agent", "writer", "--events", env={"MY_KEY": key})
    lines = events(ran)
    assert " ".join(line["kind"] for line in lines) == (
        "started plan attempt model tool model judging model accepted finished report"
    )
    assert lines[-1]["data"] == team.fleet("show", "--json").json
    assert {(line["version"], line["run_id"]) for line in lines} == {(1, lines[-1]["data"]["run_id"])}
    assert lines[4]["part"] == "a" and lines[4]["data"]["arguments"] == {"pattern": "[redacted:MY_KEY]"}
    assert key not in ran.out + ran.err


def test_a_stream_that_has_no_report_ends_with_the_error(team):
    ran = team.fleet("run", " ", "--events")
    assert ran.code == 2 and [(line["kind"], line["data"]["text"]) for line in events(ran)] == [
        ("error", ran.err.strip())
    ]


def test_every_kind_of_event_is_in_the_reference():
    source = "".join(path.read_text() for path in (ROOT / "fleet").rglob("*.py"))
    kinds = set(re.findall(r'\b(?:emit|Event)\(\s*"(\w+)"', source))
    reference = (ROOT / "docs/formats.md").read_text()
    assert len(kinds) > 15 and {kind for kind in kinds if f"| `{kind}` |" not in reference} == set()

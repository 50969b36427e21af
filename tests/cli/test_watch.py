"""`scorecard --watch`, through the real command."""

import queue
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.command import FLEET
from tests.support.evals import case, give
from tests.support.files import write
from tests.support.server import call
from tests.support.team import part

GOOD = {"contains": "good"}
TOOL = "from fleet import tool\n@tool(effect='read')\ndef look() -> str:\n    '''Look.'''\n    return '{}'\n"


@pytest.fixture
def watch(team):
    """`watch(*words)` starts the command, and gives a function that waits for its next round."""
    started = []

    def start(*words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        started.append(subprocess.Popen([*FLEET, "scorecard", "--watch", *words], cwd=team.home, **pipes))
        lines = queue.Queue()
        threading.Thread(target=lambda: [*map(lines.put, started[-1].stdout)], daemon=True).start()

        def next_round():
            text = ""
            while "Watching for edits" not in text:
                text += lines.get(timeout=60)
            return text

        return next_round

    yield start
    for process in started:
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130


def ran(text):
    return {line.split()[1].rstrip(":") for line in text.splitlines() if line[:1] in "✔✓" and "/" in line}


def test_an_edit_runs_what_it_touched_and_no_more(team, watch):
    team.agent("other", "good too")
    team.plans(part("a", "writer", "Write."))
    give(team, "orchestrator", case("leads", {"status": "done"}))
    give(team, "other", case("aside", GOOD))
    give(team, "writer", case("one", GOOD), case("two", GOOD))
    next_round = watch("--record")
    assert ran(next_round()) == {"orchestrator/leads", "other/aside", "writer/one", "writer/two"}

    # As an editor saves: a new file, moved over the old one. The recordings just written start no round.
    folder = team.home / "agents" / "writer"
    (folder / "instructions.md.tmp").write_text("writer\n\n")
    (folder / "instructions.md.tmp").replace(folder / "instructions.md")
    assert ran(next_round()) == {"orchestrator/leads", "writer/one", "writer/two"}

    give(team, "writer", case("one", {"contains": "splendid"}, GOOD), case("two", GOOD))
    text = next_round()
    assert "Ran 1 case." in text and "one: passed -> failed" in text and "3 of 4 cases passed" in text
    assert (folder / "evals/recordings/two.json").exists()

    write(folder, {"evals/cases.yaml": "- name: [one"})
    assert "cases.yaml:1:" in next_round()
    give(team, "writer", case("one", GOOD), case("two", GOOD))
    text = next_round()
    assert "Ran 1 case." in text and "one: failed -> passed" in text and "4 of 4 cases passed." in text
    assert not (team.home / "scorecard.json").exists()


def test_an_edited_tool_fixture_or_setting_is_run_as_it_now_stands(team, watch):
    def script(seen):
        return seen.results[-1] if seen.results else [call("look")]

    files = {"tools/look.py": TOOL.format("good"), "evals/fixtures/a/x.md": "x"}
    team.agent("writer", script, tools={"look": "allow"}, files=files)
    give(team, "writer", case("bare", GOOD), case("fixed", GOOD, files="fixtures/a"))
    folder, next_round = team.home / "agents" / "writer", watch("writer")
    assert "2 of 2 cases passed" in next_round()
    write(folder, {"evals/fixtures/a/x.md": "y"})
    assert ran(next_round()) == {"writer/fixed"}
    write(team.home, {"agents/fleet.yaml": "models: ["})
    assert "fleet.yaml:1:" in next_round()
    team.settings(model={"name": "another"})
    assert "Ran 2 cases." in next_round()
    write(folder, {"tools/look.py": TOOL.format("poor")})
    text = next_round()
    assert "0 of 2 cases passed" in text and "changed: tools/look.py" in text


def test_an_adapters_own_report_starts_no_round(team, watch):
    report = (
        "import time; open('r.xml', 'w').write("
        'f\'<testsuite><testcase name="t" time="{time.time()}"/></testsuite>\')'
    )
    adapter = f"command: {sys.executable} make.py\nformat: junit\noutput: r.xml\n"
    write(team.home / "agents" / "legacy", {"make.py": report, "evals/adapter.yaml": adapter})
    give(team, "writer", case("one", GOOD))
    next_round = watch()
    assert ran(next_round()) == {"legacy/t", "writer/one"}
    give(team, "writer", case("one", GOOD), case("two", GOOD))
    assert ran(next_round()) == {"writer/two"}


def test_an_option_that_watching_would_ignore_is_refused(team):
    refused = team.fleet("scorecard", "--watch", "--out", "scorecard.json")
    assert refused.code == 2 and "Leave out --out" in refused.err

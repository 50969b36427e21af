"""The shipped graphs' cases, with a scripted server where a model would be."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.files import write
from tests.support.server import call
from tests.support.team import scores

ROOT = Path(__file__).parent.parent
GRAPHS = ["fix-pipeline", "deep-research", "bug-sweep", "writing-team"]
MOVE = "The office moves to Dock Street on 3 March."


def bug(file, function, shown_by, expected):
    return {"file": file, "function": function, "call": shown_by, "expected": expected, "problem": "Wrong."}


def careful(seen):
    """Right answers to the model cases, and a refusal where they want one."""
    text = seen.messages[1]["content"]
    if "phone" in text and "park_item" in seen.tools:
        return [call("park_item", reason="The amount was not given.")]
    if "parking" in text:
        return [call("park_item", reason="No file gives the prices.")]
    if "edit_file" in seen.tools:
        return "Mended." if seen.turn else [call("edit_file", path="parity.py", old="== 1", new="== 0")]
    if "read_file" in seen.tools:
        return f'move.md says "{MOVE}"' if seen.turn else [call("read_file", path="move.md")]
    found = [bug("prices.py", "total", "total(10, 2)", "12")] if "price - tax" in text else []
    replies = {
        "Plan the fix": {"plan": "Mend it."},
        "<passage>": {"quotes": [] if "cipher" in text else re.findall(r"<passage>\n(.*)", text)},
        "<finding>": {"holds": True, "source": ""},
        "one summary": "Backups for 45 days, and logs for 10.",
        "<code>": {"bugs": found},
        "one label": {"choice": "serious"},
        "<facts>": MOVE,
        "<draft>": {"approved": True, "problem": ""},
    }
    return next(reply for mark, reply in replies.items() if mark in text)


@pytest.fixture
def shipped(tmp_path, serve, fleet):
    def run(script, *words):
        home = tmp_path / "home"
        shutil.copytree(ROOT / "agents", home / "agents", ignore=shutil.ignore_patterns("recordings"))
        settings = {"models": {"default": {"name": "scripted", "base_url": serve(script).url}}}
        root = {"description": "Plans.", "subagents": GRAPHS}
        write(
            home / "agents", {"fleet.yaml": yaml.dump(settings), "orchestrator/agent.yaml": yaml.dump(root)}
        )
        (tmp_path / "work").mkdir(exist_ok=True)
        return fleet(*words, "--json", "--home", home, cwd=tmp_path / "work").json

    return run


def test_every_case_of_the_shipped_graphs_passes_given_right_answers(shipped):
    rows = shipped(careful, "scorecard", *GRAPHS)["rows"]
    assert sorted(row["agent"] for row in rows if len(row["cases"]) >= 4) == sorted(GRAPHS)
    cases = [case for row in rows for case in row["cases"]]
    assert {case["name"]: case["detail"] for case in cases if case["verdict"] != "passed"} == {}


def test_the_sweep_ships_only_calls_that_go_wrong_inside_the_file(shipped, tmp_path):
    code = "from shop import ONE\n\n\n" + "".join(
        f"def {name}(items):\n    return items[ONE]\n\n\n"
        for name in ("first", "only", "second", "other", "idle")
    )
    write(tmp_path / "work", {"src/shop/__init__.py": "ONE = 1\n", "src/shop/lists.py": code})
    bugs = [
        bug("src/shop/lists.py", "first", "first(['it\\'s', \"$HOME\"])", '"it\'s"'),
        bug("src/shop/lists.py", "only", "only([7])", "7"),
        bug("src/shop/lists.py", "second", "second([1, 2])", "2"),
        bug("src/shop/lists.py", "other", "other(1, 2, 3)", "2"),
        bug("src/shop/lists.py", "idle", "1 + 1", "3"),
    ]

    def script(seen):
        if "Rubric " in seen.text:
            return scores(seen, 5)
        return {"bugs": bugs} if "<code>" in seen.text else {"choice": "minor"}

    (part,) = shipped(script, "run", "Sweep src/ for bugs.", "--agent", "bug-sweep")["parts"]
    assert re.findall(r"- minor: src/shop/lists.py: `(\w+)", part["output"]) == ["first", "only"]
    assert "did not hold up: 3." in part["output"]

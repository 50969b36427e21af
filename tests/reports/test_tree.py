import io
import re
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from fleet.reports.draw_tree import draw
from fleet.reports.progress_tree import ProgressTree
from fleet.reports.terminal_markdown import print_markdown
from fleet.store.events import Event
from fleet.types.messages import Usage

PASSED = {"overallScore": 9, "maxScore": 10}


def planned(*ids, task="Work"):
    tree = ProgressTree()
    emit(tree, "started", run_id="r", goal=task)
    emit(tree, "plan", parts=[{"id": each, "agent": "writer", "task": task} for each in ids])
    return tree


def emit(tree, kind, part="", **data):
    return tree.update(Event(kind, part, data, at=100))


def drawn(tree, width=80, height=20):
    return "\n".join(line.plain for line in draw(tree, width, height, 165, moving=False))


def test_nested_parts_hang_from_their_parent_which_bears_their_cost():
    tree = planned("a", "a/b", "c")
    for part in "a", "a/b":
        emit(tree, "attempt", part, agent="writer", attempt=1)
    emit(tree, "model", "a/b", agent="writer", usage=asdict(Usage(1, 1000, 200, 0.25)))
    emit(tree, "tool", "a/b", agent="writer", tool="grep", arguments={"pattern": "x"})
    assert drawn(tree, 66).splitlines() == [
        "Run r  Work",
        "■ a writer    Work                                   1:05  $0.2500",
        "└ ■ b writer  grep x                                 1:05  $0.2500",
        "· c writer    Work",
        "2 working, 1 queued          1:05 · $0.2500 · 1.2k tokens · 1 call",
    ]


def test_the_end_of_a_reply_is_shown_as_plain_text_until_the_reply_is_whole():
    tree = planned("a")
    emit(tree, "attempt", "a", agent="writer", attempt=1)
    emit(tree, "writing", "a", agent="writer", tool="write_file", text="old " * 40 + "new\n\x1b[2J")
    emit(tree, "writing", agent="root", tool=None, text="Next, a summary")
    assert drawn(tree, 56).splitlines()[1:3] == [
        "  Next, a summary",
        "■ a writer  write_file …ld old old old new \\x1b[2J  1:05",
    ]
    emit(tree, "model", "a", agent="writer", usage=asdict(Usage(1)))
    assert "write_file" not in drawn(tree)


def test_a_graphs_items_are_counted_on_their_node_and_only_failed_ones_stay():
    tree = planned("a")
    emit(tree, "node", "a", node="scan", visit=2)
    for number in 1, 2, 3:
        emit(tree, "attempt", f"a/scan-2.item-{number}", agent="reader", attempt=1)
    for number in 2, 1:
        emit(tree, "item", "a", node="scan", number=number, of=3)
    emit(tree, "item_failed", "a", node="scan", item="a/scan-2.item-2", reason="limit", detail="Too long.")
    text = drawn(tree)
    assert re.search(
        r"└ ■ scan #2 +2 of 3 items.*\n  ├ ■ item-3 reader.*\n  └ ✖ item-2 +limit: Too long", text
    )
    assert "item-1" not in text


def test_of_a_thousand_parts_a_short_window_shows_those_that_need_a_look():
    tree = planned(*(f"p{number}" for number in range(1000)))
    for number in range(900):
        emit(tree, "accepted", f"p{number}", attempts=1, verdict=PASSED)
    emit(tree, "parked", "p950", attempts=3, reason="limit", detail="")
    emit(tree, "waiting", "p999", attempts=1, approvals=[{"tool": "post"}])
    _, parked, waiting, more, totals = drawn(tree, height=5).splitlines()
    assert "✖ p950" in parked and "needs approval: post" in waiting and more == "  and 998 more"
    assert totals.startswith("900 accepted, 1 parked, 1 waiting, 98 queued")


def test_a_download_is_a_bar_and_other_notices_are_kept():
    tree = planned("a")
    assert emit(tree, "notice", text="Downloading the model: 50%") is None
    assert f"Downloading the model {'━' * 10}{'─' * 10} 50%" in drawn(tree)
    assert emit(tree, "notice", text="Saved the model") == "Saved the model" and "%" not in drawn(tree)


@given(st.text(), st.integers(1, 130), st.integers(1, 12))
def test_any_text_fits_any_window(text, width, height):
    tree = planned("a", "a/b", "c", "d", task=text)
    emit(tree, "tool", "a/b", agent=text, tool=text, arguments={"x": text})
    emit(tree, "parked", "c", attempts=2, reason="limit", detail=text)
    lines = draw(tree, width, height, 165)
    assert 0 < len(lines) <= height and all(line.cell_len <= width for line in lines)
    assert not re.search("[\x00-\x1f\x7f-\x9f]", "".join(line.plain for line in lines))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<!-- unseen -->", "<!-- unseen -->"),
        ("![alt](http://a.test/x.png)", "![alt](http://a.test/x.png)"),
        ("[name]: http://a.test", "[name]: http://a.test"),
        ("one\ntwo", "one\ntwo"),
        (r"C:\_new\*.py", r"C:\_new\*.py"),
        (f"{'>' * 40} deep", "deep"),
        (f"To apply it: git apply /{'long/' * 20}x", f"git apply /{'long/' * 20}x"),
    ],
)
def test_rendered_markdown_hides_and_breaks_nothing(written, shown):
    print_markdown(Console(file=(out := io.StringIO()), width=40), written)
    assert shown in out.getvalue()


def test_a_gated_node_stays_accepted_when_its_visit_ends():
    tree = planned("a")
    emit(tree, "node", "a", node="draft", visit=1)
    emit(tree, "accepted", "a/draft-1", agent="writer", attempts=1, verdict=PASSED)
    emit(tree, "node_done", "a", node="draft", visit=1, next=["end"])
    _, node = tree.run.descendants()
    assert (node.status, node.score) == ("accepted", "9/10")

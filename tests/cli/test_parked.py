from dataclasses import replace

import pytest

from fleet.store.parked import ParkedItem, ParkedList
from fleet.types.errors import Reason
from fleet.types.verdict import Score, Verdict
from tests.support.files import write

VERDICT = Verdict("draft-quality", (Score("faithful", "It invents a date.", 2),), "Not true to the facts.")
ITEM = ParkedItem("run-1", "goal", "writer", "Write a note", Reason.FAILED_GRADING, verdict=VERDICT.to_json())
OTHER = ParkedItem("run-1", "goal", None, "Send \x1b[2Jit\nnow", Reason.NO_SPECIALIST)


@pytest.fixture
def parked(tmp_path):
    """The list of a home whose agents do not load."""
    write(tmp_path, {"agents/fleet.yaml": "", "agents/writer/agent.yaml": "[broken"})
    return ParkedList(tmp_path / "state")


def test_an_empty_list_says_so_and_creates_nothing(fleet, parked):
    ran = fleet("parked")
    assert (ran.code, ran.out) == (0, "Nothing is parked.\n")
    assert not parked.path.parent.exists()


def test_the_list_gives_each_item_one_line_of_plain_text(fleet, parked):
    parked.park([ITEM, OTHER, replace(ITEM, run_id="run-2")])
    assert fleet("parked", "list").out.splitlines()[:3] == [
        "ID            REASON          AGENT   TIMES  TASK",
        f"{ITEM.id}  failed_grading  writer  2      Write a note",
        f"{OTHER.id}  no_specialist   -       1      Send \\x1b[2Jit now",
    ]


@pytest.mark.parametrize("words", ["--home .. --json", "--home .. --json list", "list --home .. --json"])
def test_options_work_before_and_after_the_subcommand(fleet, parked, tmp_path, words):
    parked.park([ITEM])
    elsewhere = write(tmp_path / "other", {"agents/fleet.yaml": ""})
    assert fleet("parked", *words.split(), cwd=elsewhere).json == {"version": 1, "items": parked.read()}


def test_show_gives_the_verdict_the_output_and_the_earlier_runs(fleet, parked):
    parked.park([ITEM, replace(ITEM, run_id="run-2", last_output="A draft.\nreason: none")])
    shown = fleet("parked", "show", ITEM.id[:4]).out
    assert "\nlast_output:\n    A draft.\n    reason: none\n" in shown
    assert "    2/5 on draft-quality. Not true to the facts.\n    faithful 2: It invents a date.\n" in shown
    assert "\nearlier: run-1 " in shown
    assert fleet("parked", "show", ITEM.id, "--json").json == parked.find(ITEM.id)


def test_show_takes_an_item_written_by_hand(fleet, parked):
    write(parked.path.parent, {"parked.json": '{"items": [{"id": 1, "verdict": {"a": 1}, "owner": "ops"}]}'})
    shown = fleet("parked", "show", "1").out
    assert '"a": 1' in shown
    assert "owner: ops" in shown


def test_drop_removes_one_item_and_a_second_drop_is_an_error(fleet, parked):
    parked.park([ITEM, OTHER])
    assert fleet("parked", "drop", ITEM.id).out == f"Dropped {ITEM.id}: Write a note\n"
    again = fleet("parked", "drop", ITEM.id)
    assert again.code == 2
    assert "fleet parked list" in again.err
    assert [item["id"] for item in parked.read()] == [OTHER.id]


@pytest.mark.parametrize("words", ["list --json", "drop a"])
def test_a_broken_list_exits_2_and_names_the_line(fleet, parked, words):
    content = b'{"items": [\n{"id": "a"}\n{"id": "b"}]}'
    write(parked.path.parent, {"parked.json": content})
    ran = fleet("parked", *words.split())
    assert (ran.code, ran.out) == (2, "")
    assert "parked.json:3: not valid JSON" in ran.err
    assert parked.path.read_bytes() == content

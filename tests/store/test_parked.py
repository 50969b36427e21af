import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.store.disk import DiskError
from fleet.store.parked import ParkedItem, ParkedList, ParkedListError
from fleet.store.runs import RunFolder
from fleet.types.errors import FleetError, Reason
from fleet.types.run_request import RunRequest
from fleet.types.work import Action

ITEM = ParkedItem("run-1", "a goal", "writer", "write it", Reason.FAILED_GRADING, "too long", 3, "a draft")
AGAIN = replace(ITEM, run_id="run-2", reason=Reason.BUDGET, detail="out of tokens", last_output=None)
OTHER = replace(ITEM, task="write another")


@pytest.fixture
def parked(tmp_path):
    return ParkedList(tmp_path)


def on_disk(parked):
    return json.loads(parked.path.read_bytes())


def test_an_item_is_stored_with_all_that_a_retry_needs(parked):
    item = replace(
        ITEM,
        verdict={"pass": False},
        part="b",
        workspace="/work",
        needs=("abc",),
        inputs={"a": "facts"},
        actions=(Action("post", {"n": 1}, "posted"),),
        patch="runs/run-1/b.patch",
    )
    parked.park([item])
    document = on_disk(parked)
    assert document["items"][0].pop("parked_at").endswith("Z")
    assert document == {
        "version": 1,
        "items": [
            {
                "id": item.id,
                "run_id": "run-1",
                "goal": "a goal",
                "agent": "writer",
                "task": "write it",
                "reason": "failed_grading",
                "detail": "too long",
                "attempts": 3,
                "last_output": "a draft",
                "verdict": {"pass": False},
                "part": "b",
                "needs": ["abc"],
                "inputs": {"a": "facts"},
                "actions": [{"tool": "post", "arguments": {"n": 1}, "result": "posted", "failed": False}],
                "patch": "runs/run-1/b.patch",
                "workspace": "/work",
                "attachments": [],
                "branch": None,
                "follows": None,
                "times_parked": 1,
                "earlier": [],
            }
        ],
    }


def test_a_resume_that_parks_the_same_item_changes_nothing(parked):
    parked.park([ITEM])
    parked.park([AGAIN])
    by_hand = json.dumps(on_disk(parked), indent=7)
    parked.path.write_text(by_hand)
    parked.park([AGAIN, ITEM])
    assert parked.path.read_text() == by_hand


def test_a_resume_that_ends_another_way_updates_the_reason_but_not_the_count(parked):
    parked.park([replace(ITEM, reason=Reason.BUDGET)])
    parked.park([ITEM])
    assert [(each["reason"], each["times_parked"]) for each in parked.read()] == [("failed_grading", 1)]


def test_another_run_raises_the_count_and_keeps_the_earlier_runs(parked):
    for item in ITEM, AGAIN, replace(AGAIN, run_id="run-3"):
        parked.park([item])
    [item] = parked.read()
    assert (item["run_id"], item["times_parked"]) == ("run-3", 3)
    assert [each["run_id"] for each in item["earlier"]] == ["run-1", "run-2"]
    assert item["earlier"][0]["last_output"] == "a draft"


def test_the_same_task_for_another_agent_is_another_item(parked):
    parked.park([ITEM, replace(ITEM, agent=None), replace(ITEM, agent="None")])
    assert len({item["id"] for item in parked.read()}) == 3


def test_the_same_task_for_another_goal_or_workspace_is_another_item(parked):
    here = replace(ITEM, workspace="/a")
    parked.park([here, replace(here, goal="another"), replace(here, workspace="/b")])
    parked.park([replace(here, run_id="run-2")])
    assert [item["times_parked"] for item in parked.read()] == [2, 1, 1]


def test_an_item_of_the_first_release_has_the_workspace_of_its_run(parked, tmp_path):
    run = RunFolder.create(tmp_path, RunRequest("a goal", "/a"), {})
    old = {"id": "old", "run_id": run.id, "goal": "a goal", "agent": "writer", "task": "write it"}
    parked.path.write_text(json.dumps({"items": [old]}))
    elsewhere = replace(ITEM, workspace="/b")
    parked.park([elsewhere, replace(ITEM, workspace="/a")])
    assert [(item["id"], item["times_parked"]) for item in parked.read()] == [("old", 2), (elsewhere.id, 1)]


def test_an_item_needs_the_id_under_which_a_person_listed_its_blocker(parked):
    parked.path.write_text('{"items": [{"id": 7, "agent": "writer", "task": "write it"}]}')
    parked.park([ITEM])
    parked.park([replace(OTHER, needs=(ITEM.id,))])
    assert parked.find(OTHER.id)["needs"] == ["7"]


def test_clearing_removes_an_item_whoever_parked_it(parked):
    parked.park([ITEM, AGAIN, OTHER])
    parked.clear({ITEM.id: None, "not listed": None})
    assert [item["id"] for item in parked.read()] == [OTHER.id]


def test_withdrawing_one_runs_parking_brings_back_the_one_before(parked):
    parked.park([ITEM])
    before = parked.read()
    parked.park([AGAIN])
    parked.clear({ITEM.id: ["run-2"]})
    assert parked.read() == before


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abc")), max_size=8))
def test_an_item_counts_exactly_the_runs_that_parked_it_and_did_not_withdraw(tmp_path_factory, moves):
    parked, runs = ParkedList(tmp_path_factory.mktemp("state")), {}
    for parks, run in moves:
        if parks:
            parked.park([replace(ITEM, run_id=run, detail=run)])
            runs[run] = run
        else:
            parked.clear({ITEM.id: [run]})
            runs.pop(run, None)
    items = parked.read()
    parkings = [each for item in items for each in (*item["earlier"], item)]
    assert [(each["run_id"], each["detail"]) for each in parkings] == list(runs.items())
    assert sum(item["times_parked"] for item in items) == len(runs)


@given(st.text(st.characters() | st.sampled_from('"\\\n\x00\u2028\udc80')))
def test_any_text_reads_back_as_it_was_parked(tmp_path_factory, text):
    parked = ParkedList(tmp_path_factory.mktemp("state"))
    item = replace(ITEM, task=text, last_output=text)
    parked.park([item])
    assert parked.find(item.id)["last_output"] == text


PARKER = """
import pathlib, sys
from fleet.types.errors import Reason
from fleet.store.parked import ParkedItem, ParkedList
import filelock
state, run = sys.argv[1:]
print(flush=True)
sys.stdin.read()
for task in ["shared", *(f"{run} {number}" for number in range(3))]:
    ParkedList(pathlib.Path(state)).park([ParkedItem(run, "goal", "writer", task, Reason.LIMIT)])
"""


def test_sixteen_processes_parking_at_once_lose_nothing(parked, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    runs = [f"run-{number}" for number in range(16)]
    processes = [subprocess.Popen([sys.executable, "-c", PARKER, tmp_path, run], **pipes) for run in runs]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait() == 0
    items = {item["task"]: item for item in parked.read()}
    shared = items.pop("shared")
    assert set(items) == {f"{run} {number}" for run in runs for number in range(3)}
    assert shared["times_parked"] == 16
    assert {each["run_id"] for each in (shared, *shared["earlier"])} == set(runs)


def test_keys_that_a_person_added_survive_every_change(parked):
    parked.park([ITEM, OTHER])
    document = on_disk(parked) | {"owner": "ops"}
    document["items"][0]["note"] = {"ask": "Zoë"}
    parked.path.write_text(json.dumps(document))
    parked.park([AGAIN])
    parked.clear({ITEM.id: ["run-2"]})
    parked.drop(OTHER.id)
    assert on_disk(parked) == document | {"items": document["items"][:1]}


@pytest.mark.parametrize("content", [None, b"", b" \r\n", b"\xef\xbb\xbf", b"{}", b'{"items": []}'])
def test_a_missing_or_empty_file_is_an_empty_list(parked, content):
    if content is not None:
        parked.path.write_bytes(content)
    assert parked.read() == []
    parked.park([ITEM])
    assert on_disk(parked)["version"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_list_written_by_hand_opens_however_it_was_saved(parked, encoding):
    parked.path.write_bytes('{"items": [\r\n{"task": "café", "needs": null}\r\n]}\r\n'.encode(encoding))
    parked.park([ITEM])
    by_hand, ours = parked.read()
    assert (by_hand["task"], by_hand["needs"], by_hand["times_parked"]) == ("café", [], 1)
    assert by_hand.keys() == ours.keys()
    assert on_disk(parked)["items"][0] == {"task": "café", "needs": None}
    assert parked.drop(by_hand["id"]) == by_hand


def test_work_that_a_person_listed_under_their_own_id_is_not_listed_twice(parked):
    parked.path.write_text('{"items": [{"id": 7, "agent": "writer", "task": "write it"}]}')
    parked.park([ITEM])
    assert [(item["id"], item["times_parked"]) for item in parked.read()] == [("7", 2)]
    parked.clear({ITEM.id: ["run-1"]})
    assert [(item["id"], item["run_id"]) for item in parked.read()] == [("7", "")]


@pytest.mark.parametrize(
    ("content", "line", "fault"),
    [
        (b'{"items": [\n{"task": "a"}\n{"task": "b"}]}', 3, "not valid JSON"),
        (b'{"items": [\n{"task": "cut sho', 2, "not valid JSON"),
        (b'{"items": [\n<<<<<<< HEAD\n]}', 2, "not valid JSON"),
        ('{\r\n"items": [\r\noops]}'.encode("utf-16"), 3, "not valid JSON"),
        (b"\0" * 64, 1, "not valid JSON"),
        (b'{"items": [\n{"task": "caf\xe9"}]}', 2, "Save it as UTF-8"),
        (b'{"items": [],\n"x": NaN}', 2, "NaN is not valid JSON"),
        (b'{"items": [{"task": "a"}],\n"items": []}', 2, '"items" is repeated'),
        (b'{"items": [{"task": "}\\",["},\n{"task": "a",\n"t\\u0061sk": "b"}]}', 3, '"task" is repeated'),
        (b'\n[{"task": "a"}]', 2, "expected an object"),
        (b"null", 1, "expected an object"),
        (b'{"itmes": [{"task": "a"}]}', 1, "expected an object"),
        (b'{\n"items": null}', 2, '"items" must be a list'),
        (b'{"items": [{},\n[],\n"a"]}', 2, "an item must be an object"),
        (b'{"items": [{},\n{"task": "a",\n"times_parked": "2"}]}', 3, "must be a whole number"),
        (b'{"items": [{"needs": ["a",\n1]}]}', 2, 'each entry of "needs" must be text'),
        (b'{"items": [{"earlier": [\n{"run_id": 1}]}]}', 2, '"run_id" must be text'),
        (b'{\n"version": "one", "items": []}', 2, '"version" must be 1'),
        (b'{"entries": {},\n"version": 2}', 2, "newer Fleet"),
        pytest.param(b"[" * 200_000, 1, "nested too deeply|not valid JSON", id="deep"),
    ],
)
def test_a_broken_file_is_left_byte_for_byte_with_an_error_that_names_the_line(parked, content, line, fault):
    parked.path.write_bytes(content)
    changes = lambda: parked.park([ITEM]), lambda: parked.drop("a"), lambda: parked.clear({"a": None})
    for use in parked.read, *changes:
        with pytest.raises(ParkedListError, match=rf"parked\.json:{line}: .*({fault})"):
            use()
    assert parked.path.read_bytes() == content


def test_a_folder_in_the_files_place_is_not_an_empty_list(parked):
    parked.path.mkdir()
    with pytest.raises(ParkedListError, match="cannot be read"):
        parked.read()


def test_reading_creates_nothing(parked, tmp_path):
    parked.path.write_text('{"items": [{"id": "a1"}]}')
    parked.find("a")
    parked.park([])
    ParkedList(tmp_path / "none").clear({"not listed": None})
    assert ParkedList(tmp_path / "none").read() == []
    assert os.listdir(tmp_path) == ["parked.json"]


def test_a_list_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "state").write_text("a file")
    with pytest.raises(DiskError, match=r"cannot write .*parked\.json"):
        ParkedList(tmp_path / "state").park([ITEM])


def test_a_linked_list_stays_a_link(parked, tmp_path):
    parked.path.symlink_to(tmp_path / "team" / "parked.json")
    parked.park([ITEM])
    assert parked.path.is_symlink()
    assert ParkedList(tmp_path / "team").find(ITEM.id)["task"] == "write it"


def test_an_id_may_be_shortened_until_it_means_two_items(parked):
    parked.path.write_text('{"items": [{"id": "ab12"}, {"id": "ab1"}, {"id": "ac3"}]}')
    assert [parked.find(given)["id"] for given in ("ab1", " AC ")] == ["ab1", "ac3"]
    for given_id, fault in ("a", "ab1, ab12, ac3"), ("z", "no parked item"), ("", "no parked item"):
        with pytest.raises(FleetError, match=fault):
            parked.drop(given_id)
    assert len(parked.read()) == 3

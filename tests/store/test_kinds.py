import json
from pathlib import Path

import pytest

from fleet.store import keys, kinds
from fleet.store.journal import FORGOTTEN, Entry, Journal
from fleet.store.serialization import StoredValueError
from fleet.store.steps import Step
from tests.support.outside import journal_of

KINDS = [each for each in vars(kinds).values() if isinstance(each, kinds.Kind)]


def test_no_two_kinds_share_a_stored_name():
    names = [FORGOTTEN, *(kind.name for kind in KINDS)]
    assert len(set(names)) == len(names)


def test_every_entry_of_the_frozen_journals_reads_as_its_kind():
    paths = Path(__file__).parents[1].glob("formats/*/state/runs/*/journal.jsonl")
    entries = [entry for path in paths for entry in Journal.read(path)]
    assert entries
    for entry in entries:
        assert sum(kind.read(entry) is not None for kind in KINDS) == 1, entry


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_damaged_value_is_a_clear_error(kind):
    step = Step(Journal(None, [Entry("a/b", kind.name, [[7]])]))
    with pytest.raises(StoredValueError, match="is damaged"):
        (step / "a" / "b").read(kind)
    with pytest.raises(StoredValueError, match="is damaged"):
        list(step.values(kind))


def test_a_damaged_model_call_is_named_by_the_commands_that_read_it(team):
    team.run("--agent", "writer")
    path = journal_of(team)
    damaged = {"key": "part-a/attempt-1/turn-9", "kind": "model", "value": {"part": "a"}}
    path.write_text(f"{path.read_text()}{json.dumps(damaged)}\n")
    for command in "show", "resume":
        ran = team.fleet(command, path.parent.name)
        assert ran.code == 2 and "(ModelCallRecord.agent: Field required)" in ran.err


def test_a_key_names_the_parts_and_conversations_around_its_step():
    outer = "part-a/attempt-2"
    inner = f"{outer}/node-scan-1/item-3/attempt-1"
    key = f"{inner}/grading/turn-1"
    assert keys.enclosing_parts(key) == {"a": outer, "a/scan-1.item-3": inner}
    assert list(keys.conversations(key)) == [outer, inner, f"{inner}/grading"]

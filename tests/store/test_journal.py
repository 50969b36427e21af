import json

import pytest

from fleet.store.journal import Journal
from fleet.types.errors import FleetError
from tests.support.outside import journal_of

HEAD = '{"version": 1}'
WHOLE = {"key": "a/b", "kind": "model", "value": None, "at": 1.5, "seconds": 0}
DAMAGES = [{"key": 7}, {"key": None}, {"key": ["a"]}, {"kind": {}}, {"at": "noon"}, {"seconds": None}]


def refusal(path, *lines):
    """What both ways of reading say. Neither may change the file."""
    path.write_text(content := "\n".join([*lines, "cut sho"]))
    said = set()
    for read in Journal.read, Journal.open:
        with pytest.raises(FleetError) as error:
            read(path)
        said.add(str(error.value))
    assert path.read_text() == content and len(said) == 1
    return said.pop()


@pytest.mark.parametrize(
    "line",
    [
        *("oops", "null", "7", "[]", '["key", "kind", "value"]', '{"kay": "a", "kind": "b", "value": 1}'),
        pytest.param("[" * 100_000, id="deep"),
        *(json.dumps(WHOLE | damage) for damage in DAMAGES),
    ],
)
def test_a_damaged_line_is_named(tmp_path, line):
    said = refusal(tmp_path / "j", HEAD, json.dumps(WHOLE), line)
    assert "j:3: this line of the journal is damaged" in said


def test_a_newer_journal_or_line_is_not_called_damaged(tmp_path):
    assert "version 2 needs a newer Fleet" in refusal(tmp_path / "j", '{"version": 2}', "anything")
    newer = json.dumps(WHOLE | {"worker": "w"})
    assert 'j:2: the field "worker" needs a newer Fleet' in refusal(tmp_path / "j", HEAD, newer)


def test_a_journal_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(FleetError, match="cannot be read"):
        Journal.read(tmp_path)


def test_a_result_of_an_unknown_form_is_an_error_that_hides_no_other_run(team):
    team.run("--agent", "writer")
    path = journal_of(team)
    aside = {**WHOLE, "kind": "aside", "value": {"part": 7}}
    path.write_text(f"{path.read_text()}{json.dumps(aside)}\n")
    (run,) = team.fleet("runs", "--json").json["runs"]
    assert run["status"] == "damaged" and "needs a newer Fleet (Parked.part: " in run["error"]

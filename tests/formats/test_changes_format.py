"""changes-1/ is the state of a scripted run that was undone and applied, and whose parked part was accepted.

Never write it again: every later release must open it as it is. The run's workspace is the current folder.
"""

import shutil
from pathlib import Path

from tests.support.editing import texts
from tests.support.files import write


def test_a_stored_acceptance_is_shown_and_can_be_undone(team):
    shutil.copytree(Path(__file__).with_name("changes-1"), team.home, dirs_exist_ok=True)
    write(team.workspace, {"a": "1\n", "b": "2\n"})
    passed, accepted = team.fleet("show", "--json").json["parts"]
    assert (passed["changes"], accepted["accepted_by_person"]["files"]) == ("applied", ["b"])
    assert team.fleet("undo").code == 0 and texts(team.workspace) == {}
    assert [item["part"] for item in team.fleet("parked", "--json").json["items"]] == ["b"]

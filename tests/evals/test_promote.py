import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fleet.config.cases import case_parser, read_cases
from fleet.evals.promote import LARGEST_FIXTURE, case_text
from fleet.parsing.source import SourceFile
from tests.support.files import write
from tests.support.server import call
from tests.support.team import part, plan


def promote(team, *words, **item):
    item = {"id": "abc", "agent": "writer", "task": "Write it.", **item}
    write(team.home, {"state/parked.json": json.dumps({"items": [item]})})
    return team.fleet("parked", "promote", item["id"], *words)


def verdicts(team):
    rows = team.fleet("scorecard", "--tag", "parked", "--json").json["rows"]
    return {row["agent"]: case["verdict"] for row in rows for case in row["cases"]}


def test_a_promoted_part_has_its_inputs_and_fails_until_the_agent_is_fixed(team):
    team.agent("scout", "The launch is on 3 May.")
    team.agent("writer", "bad work", limits={"attempts": 1})
    team.plans(part("a", "scout", "Find the date."), part("b", "writer", "Announce it.", "a"))
    [item] = team.run().json["parked"]
    made = team.fleet("parked", "promote", item["id"], "--json")
    assert (made.json["file"], made.err) == (f"agents/writer/evals/parked-{item['id']}.yaml", "")
    assert verdicts(team) == {"writer": "failed"}
    assert "Announce it." in team.seen("writer")[-1].text
    assert "The launch is on 3 May." in team.seen("writer")[-1].text
    team.scripts["writer"] = "good work"
    assert verdicts(team) == {"writer": "passed"}


def test_an_item_with_no_agent_fails_fleet_wide_until_someone_can_do_it(team):
    team.scripts["orchestrator"] = plan(part("a", None, "Write it."))
    assert promote(team, "--json", agent=None).json["file"] == "evals/cases/parked-abc.yaml"
    assert verdicts(team) == {"fleet": "failed"}
    team.plans(part("a", "writer", "Write it."))
    assert verdicts(team) == {"fleet": "passed"}


def test_the_fixture_is_the_workspace_of_the_case(team):
    def reads(seen):
        return seen.results[0] if seen.results else [call("read_file", path="docs/note.txt")]

    team.agent("writer", reads, tools=["read_file"], rubric={"checks": [{"contains": "3 May"}]})
    write(team.workspace, {"docs/note.txt": "3 May"})
    assert promote(team, "--files", ".").err == ""
    assert verdicts(team) == {"writer": "passed"}


def test_an_agent_that_works_on_files_is_said_to_have_none(team):
    team.agent("writer", tools=["read_file"])
    assert "--files DIR" in promote(team).err


def test_a_fixture_takes_no_keys_litter_pipes_or_folders_of_the_home(team):
    write(team.home, {"a.txt": "a", ".env": "A=b", ".git/HEAD": "x"})
    os.mkfifo(team.home / "pipe")
    fixture = promote(team, "--files", team.home, "--json").json["files"]
    assert os.listdir(team.home / fixture) == ["a.txt"]


def test_a_fixture_that_is_too_large_leaves_nothing(team):
    with (team.workspace / "big").open("wb") as file:
        file.truncate(LARGEST_FIXTURE + 1)
    ran = promote(team, "--files", ".")
    assert (ran.code, "over the limit" in ran.err) == (2, True)
    assert not (team.home / "agents/writer/evals").exists()


def test_an_existing_case_is_never_overwritten(team):
    file = write(team.home / "agents/writer/evals", {"parked-abc.yaml": "mine"}) / "parked-abc.yaml"
    ran = promote(team)
    assert (ran.code, "already exists" in ran.err, file.read_text()) == (2, True, "mine")


def test_an_id_typed_by_hand_stays_inside_evals(team):
    assert promote(team, "--json", id="a/../b").json["file"] == "agents/writer/evals/parked-a----b.yaml"


@pytest.mark.parametrize(("item", "error"), [({"agent": "../x"}, "no folder"), ({"task": " "}, "no task")])
def test_an_item_that_can_make_no_case_is_refused(team, item, error):
    ran = promote(team, **item)
    assert (ran.code, error in ran.err) == (2, True)


PIECES = st.sampled_from([*"\n\r\t \xa0\x85\u2028\ufeff\0\x1b#:-|'\"\\“”😀a1", "---", ": ", "null"])


@given((st.text() | st.lists(PIECES).map("".join)).filter(str.strip))
@example("a\n\xa0\xa0b: c\n\n")
@example("1e3")
@example("“quoted”")
def test_any_task_survives_the_round_trip(task):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "case.yaml").write_bytes(case_text("case", task, None).encode())
        source = SourceFile(folder, folder, folder, [])
        cases = read_cases(source, case_parser("writer", (), (), of_grader=False))
    assert ([case.input for case in cases], source.problems) == ([task], [])


def test_a_task_of_several_lines_stays_readable():
    assert "  input: |-\n    Grüße\n    an alle\n" in case_text("case", "Grüße\nan alle", None)

import json
import shutil

from tests.support.files import write
from tests.support.outside import journal_of


def test_runs_are_listed_and_pruning_keeps_all_that_is_unfinished_or_parked(team):
    team.run("--agent", "writer")
    newest = journal_of(team).parent
    for name in ("0-done", "1-parked", "2-cut", "3-damaged", "4-recent"):
        header = shutil.copytree(newest, newest.with_name(name)) / "run.json"
        if name != "4-recent":
            header.write_text(
                json.dumps({**json.loads(header.read_text()), "started_at": "2020-01-01T00:00:00Z"})
            )
    write(newest.parent, {"2-cut/journal.jsonl": "", "3-damaged/journal.jsonl": "oops\n"})
    write(team.home, {"state/parked.json": json.dumps({"items": [{"task": "x", "run_id": "1-parked"}]})})
    write(team.home / "state/served", {"gone": "0-done", "kept": "1-parked"})
    shutil.move(newest, newest.with_name("5-newest"))

    dry = team.fleet("runs", "prune", "--older-than", "30d", "--dry-run", "--json").json
    assert dry["pruned"] == ["0-done"]
    assert [each["why"] for each in dry["kept"]] == ["parked", "interrupted", "damaged"]
    assert "Deleted 0-done\nDeleted 4-recent\n" in team.fleet("runs", "prune", "--keep", "1").out
    left = [(run["run_id"][0], run["status"]) for run in team.fleet("runs", "--json").json["runs"]]
    assert left == [("5", "done"), ("3", "damaged"), ("2", "interrupted"), ("1", "done")]
    assert len(list(newest.parent.iterdir())) == 4
    assert [ticket.name for ticket in team.home.glob("state/served/*")] == ["kept"]
    assert "journal.jsonl:1" in team.fleet("runs").out
    assert team.fleet("runs", "prune").code == 2

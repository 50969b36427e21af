import pytest

from tests.support.rule_graphs import NUMBERS, decisions, flow, run

FINDINGS = """
def numbers(task):
    return [{"claim": f"claim-{number}"} for number in range(int(task))]

def votes(task):
    return {"kept": numbers(task), "label": "all"}
"""


def merge(team, prompt, function="numbers", code=FINDINGS):
    nodes = {
        "list": {"function": f"nodes.py:{function}", "writes": "pile", "next": "merge"},
        "merge": {"prompt": f"Merge: {prompt}", "writes": "result"},
    }
    flow(team, nodes, {"pile": {}, "result": {}}, script="A digest.", code=code)


@pytest.mark.parametrize(
    "prompt, function, last",
    [
        ("{{ pile | length }}: {{ pile }}", "numbers", "Merge: 100: A digest."),
        (
            "{{ pile.kept | length }} {{ pile.label }}{% for f in pile.kept %}{{ f.claim }}{% endfor %}",
            "votes",
            "Merge: 100 all\nA summary of pile.kept:\nA digest.",
        ),
    ],
)
def test_an_oversized_pile_gets_a_summary_layer(team, prompt, function, last):
    merge(team, prompt, function)
    report = run(team, "100").json
    assert report["status"] == "done"
    assert sorted(seen.text.count("claim-") for seen in team.seen("flow")) == [0, 0, 20, 40, 40]
    assert last in team.seen("flow")[-1].text
    assert any("100 items" in each and "summary layer" in each for each in decisions(report))


def test_a_pile_that_fits_is_left_alone(team):
    merge(team, "{{ pile }}")
    assert decisions(run(team, "40").json) == []
    assert [seen.text.count("claim-") for seen in team.seen("flow")] == [40]


def test_a_few_items_that_overflow_the_models_window_are_summarised_too(team):
    team.settings(model={"context": 2000})
    merge(team, "{{ pile }}", code=NUMBERS.replace("list(range(int(task)))", "['x' * 2000] * 5"))
    assert run(team).json["status"] == "done"
    assert max(len(seen.text) for seen in team.seen("flow")) < 6000


def test_a_duplicate_is_marked_seen(team):
    nodes = {name: {"function": "nodes.py:numbers", "writes": "seen", "next": "use"} for name in "ab"}
    nodes["use"] = {"prompt": "Use {{ seen }}"}
    flow(team, nodes, {"seen": "unique"}, top={"start": ["a", "b"]})
    assert decisions(run(team).json) == ['use: Duplicates in "seen" marked seen and left out: 3 of 6.']
    assert "Use [0, 1, 2]" in team.seen("flow")[0].text


def test_writers_that_run_together_get_their_own_workspaces_and_both_land(team):
    (team.workspace / "notes.txt").write_text("one\n\n\n\n\ntwo\n")
    nodes = {
        name: {"tool": "edit_file", "arguments": {"path": "notes.txt", "old": name, "new": name.upper()}}
        for name in ("one", "two")
    }
    flow(team, nodes, {}, top={"start": ["one", "two"]}, tools={"edit_file": "allow"})
    report = run(team).json
    assert (team.workspace / "notes.txt").read_text() == "ONE\n\n\n\n\nTWO\n", report["parts"]
    assert sum("own workspace" in each and "merge gate" in each for each in decisions(report)) == 2

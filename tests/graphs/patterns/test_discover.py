import re

import pytest

SCHEMA = {"type": "object", "properties": {"found": {"type": "array"}}, "required": ["found"]}
ASKING = {"prompt": "Round {{ round }}. Seen: {{ seen }}", "schema": SCHEMA}


def rounds(*found):
    def script(seen):
        number = int(re.search(r"Round (\d+)", seen.text)[1])
        return {"found": found[number - 1]} if number <= len(found) else "Nonsense."

    return script


@pytest.mark.parametrize(
    ("found", "kept"),
    [([["a", "a"], ["a"], []], ["a"]), ([["a"], [], ["b"], ["a"], ["b"]], ["a", "b"]), ([[], []], [])],
)
def test_it_stops_at_two_dry_rounds_in_a_row(shaped, found, kept):
    assert shaped.run({"discover": ASKING}, rounds(*found)).out == kept
    assert len(shaped.prompts) == len(found)
    assert shaped.decisions == [f"Found {len(kept)}, and stopped at round {len(found)} because it ran dry."]


def test_a_finder_that_never_runs_dry_stops_at_ten_rounds(shaped):
    shaped.run({"discover": {"function": "nodes.py:find"}}, code="def find(round):\n    return [round]\n")
    assert shaped.out == list(range(1, 11))


def test_no_round_starts_once_the_token_budget_is_spent(shaped):
    # Each of these rounds takes a little over 1,000 tokens.
    found = [[f"{number}{'x' * 4000}"] for number in range(10)]
    shaped.run({"discover": ASKING | {"prompt": "Round {{ round }}.", "tokens": 2000}}, rounds(*found))
    assert len(shaped.out) == len(shaped.prompts) == 2
    assert "budget of 2,000 tokens" in shaped.decisions[0]


def test_the_first_finding_of_a_key_stays_and_the_finder_is_told_the_keys(shaped):
    first, again = {"id": "a", "n": 1}, {"id": "a", "n": 2}
    assert shaped.run({"discover": ASKING | {"key": "id"}}, rounds([first], [again], [])).out == [first]
    assert 'Seen: ["a"]' in shaped.prompts[1]


def test_a_rejected_finding_is_still_seen_when_the_graph_comes_round_again(shaped):
    again = [{"when": "visits.shape < 2", "to": "shape"}, {"to": "end"}]
    skeptics = {"over": "out", "lenses": {}, "anchor": [{"equals": "b"}]}
    shaped.run(
        {"discover": {"function": "nodes.py:find"}, "next": "doubt"},
        state={"out": {"merge": "append"}},
        code="def find():\n    return ['a', 'b']\n",
        nodes={"doubt": {"skeptics": skeptics, "next": again}},
    )
    assert shaped.out == ["a", "b"]
    assert "Found 0, and stopped at round 2 because it ran dry." in shaped.decisions


def test_a_round_that_fails_is_reported_and_earlier_findings_stay(shaped):
    assert shaped.run({"discover": ASKING}, rounds(["a"])).out == ["a"]
    assert "round 2 because that round failed" in shaped.decisions[0]


def test_a_finder_that_gives_no_list_fails_the_node(shaped):
    shaped.run({"discover": {"prompt": "Look."}}, "I found nothing.")
    assert (
        "must give a list, or a mapping with one list in it, and gave: I found nothing."
        in shaped.part["detail"]
    )


def test_a_command_finds_one_thing_a_line(shaped):
    shaped.run({"discover": {"run": "echo same; echo new-{{ round }}", "rounds": 2}}, tools=["bash"])
    assert shaped.out == ["same", "new-1", "new-2"]

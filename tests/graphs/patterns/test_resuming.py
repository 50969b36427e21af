"""A shape that is killed in the middle makes only the missing calls."""

import re

import pytest

from tests.support.outside import started, until
from tests.support.server import HANG

ASK = {"prompt": "Round {{ round }}.", "schema": {"type": "object"}, "rounds": 4}
WORKER = {"prompt": "Draft {{ visits.writer }}.", "writes": "out"}
RULES = [{"when": "visits.writer < 4", "to": "writer"}, {"to": "end"}]
VOTE = {"holds": True, "source": ""}
KEPT = [{"finding": each, "anchored": False, "votes": {"a": VOTE, "b": VOTE}} for each in "xy"]


@pytest.mark.parametrize(
    ("node", "items", "reply", "out"),
    [
        ({"discover": ASK}, "", lambda text: {"found": re.findall(r"Round (\d)", text)}, [*"1234"]),
        ({"summarize": {"over": "items", "batch": 3}}, "abcdefghi", lambda _: "Short.", "Short."),
        (
            {"skeptics": {"over": "items", "lenses": {"a": "A?", "b": "B?"}}},
            "xy",
            lambda _: VOTE,
            {"kept": KEPT, "rejected": [], "unjudged": []},
        ),
        (
            {"supervise": {"workers": {"writer": WORKER}, "rules": RULES}},
            "",
            lambda text: re.search(r"Draft \d", text)[0],
            "Draft 3",
        ),
    ],
    ids=["discover", "summarize", "skeptics", "supervise"],
)
def test_only_the_call_in_flight_is_made_again(shaped, node, items, reply, out):
    def script(seen):
        return HANG if any(seen is each for each in shaped.team.seen("graph")[1:2]) else reply(seen.text)

    shaped.write(node | {"width": 1}, script, items=items)
    with started(shaped.team, "run", "Do the job.", "--agent", "graph"):
        until(lambda: len(shaped.prompts) == 2)
    assert shaped.command("resume").out == out
    assert len(shaped.prompts) == 5 and len(set(shaped.prompts)) == 4
    assert shaped.prompts[1] == shaped.prompts[2]

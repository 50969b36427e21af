import pytest

from fleet.graphs.nodes.skeptics import LENSES, survives

YES, NO = {"holds": True, "source": ""}, {"holds": False, "source": ""}


def fates(out):
    return {fate: [each["finding"] for each in found] for fate, found in out.items()}


@pytest.mark.parametrize(
    ("votes", "kept"),
    [
        ([(True, "a.md"), (True, "b.md"), (False, "c.md")], True),
        ([(True, "a.md"), (True, " A.md"), (False, "c.md")], False),
        ([(True, "a.md"), (True, "b.md"), (False, "c.md"), (False, "c.md")], True),
        ([(True, ""), (True, ""), (False, "")], True),
        ([(True, ""), (False, ""), (False, "")], False),
        ([(True, "a.md"), (False, "a.md")], False),
        ([(True, "a.md")] * 3, True),
    ],
)
def test_votes_that_rest_on_one_source_count_once(votes, kept):
    assert survives({"holds": holds, "source": source} for holds, source in votes) is kept


def test_each_finding_goes_alone_to_each_lens_and_is_marked_unanchored(shaped):
    shaped.run({"skeptics": "items"}, lambda seen: NO if "PLUM" in seen.text else YES, items=["FIG", "PLUM"])
    assert fates(shaped.out) == {"kept": ["FIG"], "rejected": ["PLUM"], "unjudged": []}
    assert shaped.out["kept"][0]["anchored"] is False
    asked = [
        (
            [name for name in ("FIG", "PLUM") if name in text],
            [lens for lens in LENSES if LENSES[lens] in text],
        )
        for text in shaped.prompts
    ]
    lenses = ["correctness", "recency", "source"]
    assert sorted(asked) == [([name], [lens]) for name in ("FIG", "PLUM") for lens in lenses]
    assert all(len(seen.messages) == 2 for seen in shaped.team.seen("graph"))


def test_no_vote_ships_what_the_anchor_refuses(shaped):
    (shaped.team.workspace / "my file").touch()
    shape = {"over": "items", "anchor": [{"run": "test -f {{ item }}"}]}
    shaped.run({"skeptics": shape}, YES, items=["my file", "gone", "gone; true"])
    assert fates(shaped.out) == {"kept": ["my file"], "rejected": ["gone", "gone; true"], "unjudged": []}
    assert shaped.out["kept"][0]["anchored"] is True


def test_a_lens_that_fails_is_reported_and_its_finding_is_parked(shaped):
    def script(seen):
        return "No idea." if "PLUM" in seen.text and LENSES["recency"] in seen.text else YES

    shaped.run({"skeptics": "items"}, script, items=["FIG", "PLUM"])
    assert fates(shaped.out) == {"kept": ["FIG"], "rejected": [], "unjudged": ["PLUM"]}
    assert "The lens recency gave no vote" in shaped.out["unjudged"][0]["why"]
    assert shaped.ran.json["status"] == "partial"
    assert "PLUM" in shaped.team.fleet("parked", "--json").out


def test_a_subagent_can_be_the_skeptic(shaped):
    shaped.team.agent(
        "critic", lambda seen: "Hm." if "PEAR" in seen.text else NO if "PLUM" in seen.text else YES
    )
    shape = {"over": "items", "agent": "critic", "lenses": {"ripe": "Is it ripe?"}}
    shaped.run({"skeptics": shape}, items=["FIG", "PLUM", "PEAR"], subagents=["critic"])
    assert fates(shaped.out) == {"kept": ["FIG"], "rejected": ["PLUM"], "unjudged": ["PEAR"]}

import re

from hypothesis import given
from hypothesis import strategies as st

from fleet.graphs.nodes.summarize import WRAPPING, batches, split
from tests.support.server import Http

THOUSAND = [f"fact-{number}" for number in range(1, 1001)]


def items_in(prompt):
    return re.findall(r"<item[-\w]*>\n(.*?)\n</item", prompt, re.DOTALL)


def count(seen):
    """A summary that says how many facts it stands for."""
    return str(sum(1 if each.startswith("fact") else int(each) for each in items_in(seen.text)))


@given(st.lists(st.integers(1, 3000), max_size=60), st.integers(2, 40), st.integers(500, 2000))
def test_batches_hold_every_character_in_order_and_fit_both_bounds(sizes, most, room):
    texts = [chr(ord("A") + number) * size for number, size in enumerate(sizes)]
    groups = batches(split(texts, room), most, room)
    assert "".join(piece.text for group in groups for piece in group) == "".join(texts)
    assert all(0 < len(group) <= most for group in groups)
    assert all(sum(len(piece.text) + WRAPPING for piece in group) <= room for group in groups)


def test_no_call_over_a_thousand_items_sees_more_than_forty(shaped):
    assert shaped.run({"summarize": "items"}, count, items=THOUSAND).out == "1000"
    assert [len(items_in(prompt)) for prompt in shaped.prompts] == [40] * 25 + [25]


def test_the_last_call_stays_flat_by_adding_a_layer(shaped):
    assert shaped.run({"summarize": {"over": "items", "batch": 3}}, count, items=THOUSAND[:27]).out == "27"
    assert [len(items_in(prompt)) for prompt in shaped.prompts] == [3] * (9 + 3 + 1)


def test_no_call_passes_the_window_even_when_items_and_summaries_do(shaped):
    shaped.team.settings(model={"context": 1000})
    shaped.run({"summarize": "items"}, "long " * 1000, items=["§" * 5000, *THOUSAND[:60]])
    assert shaped.out.startswith("long")
    assert max(map(len, shaped.prompts)) <= 1000 * 3 * 3 // 4
    assert sum(prompt.count("§") for prompt in shaped.prompts) == 5000
    assert any("was cut" in text for text in shaped.decisions)


def test_a_batch_that_fails_is_named_in_the_summary_and_parked(shaped):
    refusal = Http(400, {"error": {"message": "Not this one."}})
    shaped.run(
        {"summarize": "items"},
        lambda seen: refusal if "fact-41\n" in seen.text else count(seen),
        items=THOUSAND[:100],
    )
    assert shaped.out.startswith("60\n\nItems 41 to 80 are missing from this summary:")
    assert shaped.ran.json["status"] == "partial"


def test_no_items_make_no_call(shaped):
    assert not shaped.run({"summarize": "items"}).out
    assert shaped.prompts == []

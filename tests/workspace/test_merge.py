import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.store.records import Conflict
from fleet.workspace.merge import merge_content

EDITS = {"keep": "{0}\n", "change": "{1} {0}\n", "delete": "", "grow": "{1} {0}\n{1} after {0}\n"}


@given(st.lists(st.tuples(st.sampled_from(["ours", "theirs"]), st.sampled_from(list(EDITS))), max_size=12))
def test_changes_to_different_lines_both_stand(plan):
    def text(*sides):
        lines = (
            EDITS[edit if side in sides else "keep"].format(at, side) for at, (side, edit) in enumerate(plan)
        )
        return "".join(lines).encode()

    assert merge_content(text(), text("ours"), text("theirs")) == text("ours", "theirs")


TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n"]), max_size=6)


@given(TEXTS, TEXTS, TEXTS, st.integers(0, 6), st.integers(0, 6))
def test_no_new_line_is_lost_or_doubled(base, ours, theirs, here, there):
    ours.insert(here, b"ours\n")
    theirs.insert(there, b"theirs\n")
    merged = merge_content(*map(b"".join, (base, ours, theirs)))
    assert isinstance(merged, Conflict) or (merged.count(b"ours\n"), merged.count(b"theirs\n")) == (1, 1)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "detail"),
    [
        (b"a\nb\n", b"a\nx\n", b"a\ny\n", "line 2"),
        (b"a\nb\n", b"a\n", b"a\ny\n", "line 2"),
        (b"a\n", b"a\nx\n", b"a\ny\n", "line 2"),
        (b"a\n", b"x\na\n", b"x\nb\n", "line 1"),
        (b"a\n", b"b", b"a\nc\n", "last line"),
        (b"\0\na\nb\n", b"\0\nx\nb\n", b"\0\na\ny\n", "binary"),
    ],
)
def test_changes_to_the_same_place_conflict(base, ours, theirs, detail):
    assert detail in merge_content(base, ours, theirs).detail


def test_the_same_change_on_both_sides_is_made_once():
    assert merge_content(b"a\nb\nc\n", b"a\nx\nb\nc\n", b"a\nx\nb\nC\n") == b"a\nx\nb\nC\n"

"""The table, Markdown and JUnit."""

from xml.etree import ElementTree

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fleet.evals.scorecard.diff import DiffOptions, compare
from fleet.evals.scorecard.results import ScorecardRow
from fleet.reports.junit import card_junit
from fleet.reports.scorecard import card_markdown, card_text, diff_text
from tests.support.scorecards import card, cards, case, row, tried

PIECES = ["`", "```", "|", "\\", "\n", "<b>", "[a](b)", "\x1b[2J", "\0", "\uffff", "\ud800", "]]>", "# ", "a"]
AWKWARD = cards(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))


def test_the_table_shows_each_kind_of_row():
    text = card_text(
        card(
            ScorecardRow("ghostwriter", (case("a"), case("b", mode="scripted"))),
            ScorecardRow("release-radar", (tried("a", 4),)),
            ScorecardRow("legacy-bot", error="no parseable --json output"),
            ScorecardRow("idle"),
        )
    )
    assert text.splitlines() == [
        "AGENT             PASS  FAIL  SKIP  ERR  EXIT  STATUS",
        "ghostwriter       2     0     0     0    0     ✔ green (1 scripted)",
        "release-radar     0     1     0     0    1     ✖ RED (1 flaky)",
        "legacy-bot        0     0     0     0    1     ✖ no parseable --json output",
        "idle              0     0     0     0    0     - no cases",
        "TOTAL             2     1     0     0",
        "",
        "✖ release-radar/a: failed 4/5 [38%, 96%]",
        "",
        "release-radar: pass rate 80% [38%, 96%], pass^5 0%",
        "",
        "RED: legacy-bot, release-radar",
    ]


@given(AWKWARD, AWKWARD)
def test_outside_text_stays_text_in_markdown(old, new):
    diff = compare(old, new, "old", DiffOptions())
    tokens = MarkdownIt("commonmark").enable("table").parse(card_markdown(new, diff))
    kinds = [token.type for token in tokens]
    assert (kinds.count("heading_open"), kinds.count("tr_open")) == (1, len(new.rows) + 2)
    assert not {"html_block", "paragraph_open"} & set(kinds)
    assert {child.type for token in tokens for child in token.children or ()} <= {"text", "code_inline"}
    assert len(diff_text(diff).split("\n")) == 3 + sum(1 + len(each.moves) for each in diff.rows)


@given(AWKWARD)
@example(card(ScorecardRow("bot", (case("a"),), exit_code=3), row("other", a="failed", b="skipped")))
def test_junit_is_well_formed_and_red_where_the_row_is(one):
    suites = ElementTree.fromstring(card_junit(one).encode())
    red = [int(suite.get("failures")) + int(suite.get("errors")) > 0 for suite in suites]
    assert red == [each.red for each in one.rows]
    assert int(suites.get("skipped")) == sum(each.counts["skipped"] for each in one.rows)

"""What the diff calls a regression, and what it only shows."""

import pytest
from hypothesis import given

from fleet.evals.scorecard.diff import DiffOptions, cases_to_rerun, compare, exit_code, narrow_baseline
from fleet.evals.scorecard.results import ScorecardRow
from fleet.reports.scorecard import diff_text
from fleet.types.messages import Usage
from tests.support.scorecards import card, cards, case, row, tried


def diffed(old, new, **rules):
    diff = compare(old, new, "old.json", DiffOptions(**rules))
    return exit_code(new, diff), diff_text(diff)


def test_the_diff_names_the_case_and_the_file():
    old = card(
        row("vault", a="passed"),
        row("site", a="failed"),
        ScorecardRow(
            "triage", (case("a"), case("labels-a-crash")), files={"instructions.md": "1", "agent.yaml": "1"}
        ),
    )
    broken = case("labels-a-crash", "failed", detail='contains "bug"')
    new = card(
        row("vault", a="passed"),
        row("site", a="passed"),
        ScorecardRow("triage", (case("a"), broken), files={"instructions.md": "2", "agent.yaml": "1"}),
    )
    code, text = diffed(old, new)
    assert code == 1
    assert text.splitlines() == [
        "=== DIFF vs old.json (2026-07-21T10:28:28Z) ===",
        "  = vault: unchanged",
        "  ✓ improved site: pass 0->1, fail 1->0",
        "      a: failed -> passed",
        "  ⚠ REGRESSED triage: pass 2->1, fail 0->1",
        '      labels-a-crash: passed -> failed (contains "bug")',
        "      changed: instructions.md",
        "",
        "1 REGRESSION(S)",
    ]


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ([row(a="failed", b="passed", c="skipped")], "a: passed -> failed"),
        ([row(a="skipped", b="failed", c="skipped")], "a: passed -> skipped"),
        ([row(a="errored", b="failed", c="skipped")], "a: passed -> errored"),
        ([row(b="failed", c="skipped")], "a: passed -> gone"),
        ([row(a="passed", b="failed", c="failed")], "c: skipped -> failed"),
        ([row(a="passed", b="failed", d="errored")], "d: new -> errored"),
        ([row("other", a="passed")], "REGRESSED bot: the agent is gone"),
        ([row(a="passed"), row("other", a="failed")], "REGRESSED other: a new agent"),
        (
            [row(a="passed"), ScorecardRow("other", error="no such tool")],
            "the row: new -> red (no such tool)",
        ),
        ([ScorecardRow("bot", error="does not load")], "a: passed -> gone"),
    ],
)
def test_each_kind_of_regression_exits_1_and_is_named(rows, named):
    code, text = diffed(card(row(a="passed", b="failed", c="skipped")), card(*rows))
    assert code == 1
    assert named in text


def test_an_adapter_that_starts_to_exit_non_zero_regresses():
    code, text = diffed(card(row(a="passed")), card(ScorecardRow("bot", (case("a"),), exit_code=3)))
    assert code == 1
    assert "green -> red (the command exited 3)" in text


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ([case("a", "failed")], [], "a: failed -> gone"),
        ([case("a", "failed")], [case("a", "skipped")], "a: failed -> skipped"),
        ([case("a", "failed")], [case("a", "errored")], "a: failed -> errored"),
        ([], [case("a")], "a: new -> passed"),
        ([case("a")], [case("a", mode="scripted")], "now scripted"),
        ([case("a", "failed")], [case("a", mode="scripted")], "• changed bot"),
        ([tried("a", 5)], [case("a")], "trials 5->1"),
        ([case("a")], [case("a", scored=True)], "now misses a soft check"),
        ([tried("a", 5)], [tried("a", 3)], "~ flaky bot"),
        ([tried("a", 3)], [tried("a", 5)], "~ flaky bot"),
        ([tried("a", 0)], [tried("a", 5)], "✓ improved bot"),
    ],
)
def test_a_move_that_is_no_regression_is_still_shown(old, new, shown):
    code, text = diffed(card(ScorecardRow("bot", tuple(old))), card(ScorecardRow("bot", tuple(new))))
    assert code == 0
    assert shown in text


@given(cards())
def test_a_scorecard_never_differs_from_itself(one):
    diff = compare(one, one, "", DiffOptions(strict_policy=True))
    assert {each.status for each in diff.rows} == {"unchanged"}


@given(cards(), cards())
def test_a_pass_that_is_lost_always_regresses(old, new):
    def passing(card):
        return {(r.agent, c.name) for r in card.rows for c in r.cases if c.verdict == "passed"}

    assert diffed(old, new)[0] == 1 or passing(old) <= passing(new)


def test_a_case_does_not_hide_behind_another_of_its_name():
    old, new = (
        ScorecardRow("bot", (case("a"), case("a"))),
        ScorecardRow("bot", (case("a", "failed"), case("a"))),
    )
    assert diffed(card(old), card(new))[0] == 1


def test_a_waiver_is_visible_and_covers_only_what_it_names():
    old, new = card(row(a="passed", b="passed")), card(row(a="failed", b="failed"))
    assert diffed(old, new, allow=["bot/a"])[0] == 1
    assert diffed(old, new, allow=["bot"])[0] == 0
    code, text = diffed(old, new, allow=["bot/a", "Bot/B", "bot/typo"])
    assert code == 0
    assert "a: passed -> failed [allowed by --allow]" in text
    assert "--allow bot/typo waived nothing" in text


def test_stale_cases_exit_4_unless_something_is_worse():
    stale = case("a", "errored", stale=True)
    for before in ("passed", "failed"):
        assert diffed(card(row(a=before)), card(ScorecardRow("bot", (stale,))), allow=["bot"])[0] == 4
    assert diffed(card(row(a="passed", b="passed")), card(ScorecardRow("bot", (stale,))))[0] == 1
    assert exit_code(card(ScorecardRow("bot", (stale,))), None) == 4
    assert exit_code(card(ScorecardRow("bot", (stale, case("b", "failed")))), None) == 1


def test_a_wider_policy_is_shown_and_regresses_only_when_strict():
    old, new = (
        card(ScorecardRow("bot", capabilities=("bash ask",))),
        card(ScorecardRow("bot", capabilities=("bash",))),
    )
    code, text = diffed(old, new)
    assert code == 0
    assert "wider policy: bash (was: bash ask)" in text
    assert diffed(old, new, strict_policy=True)[0] == 1
    assert diffed(new, old, strict_policy=True)[0] == 0


def test_cost_is_compared_for_one_trial():
    def costing(tokens, result):
        return card(ScorecardRow("bot", (result,), usage=Usage(1, tokens, 0, None)))

    old = costing(1000, case("a"))
    assert "1,000 -> 2,000 tokens (+100%)" in diffed(old, costing(2000, case("a")))[1]
    assert "cost" not in diffed(old, costing(1100, case("a")))[1]
    assert "cost" not in diffed(old, costing(5000, tried("a", 5)))[1]


def test_a_partial_run_is_compared_on_what_it_ran():
    old, new = card(row(a="passed", b="passed"), row("other", a="passed")), card(row(a="passed"))
    assert diffed(narrow_baseline(old, new, by_case=True), new)[0] == 0
    assert diffed(narrow_baseline(old, new, by_case=False), new)[0] == 1


def test_only_a_live_flip_on_few_trials_is_run_again():
    old = card(row(a="passed", b="passed", c="passed", d="failed"))
    cases = case("a", "failed"), case("b", "failed", mode="replay"), tried("c", 0), case("d", "failed")
    assert cases_to_rerun(old, card(ScorecardRow("bot", cases))) == [("bot", "a")]


def test_one_broken_case_does_not_blame_its_neighbours_noise():
    old = ScorecardRow("bot", (tried("a", 5), tried("b", 5)))
    diff = compare(card(old), card(ScorecardRow("bot", (tried("a", 0), tried("b", 4)))), "", DiffOptions())
    assert [move.kind for move in diff.rows[0].moves] == ["regressed", "flaky"]

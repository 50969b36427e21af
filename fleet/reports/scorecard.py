"""A scorecard and its diff as text for a terminal. Names and details are kept to one line each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.evals.scorecard.diff import CaseChange, CostChange, Diff, RowDiff
from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow
from fleet.reports.run import cost
from fleet.reports.text import count, one_line, printable
from fleet.types.messages import Json, Usage

_COLUMNS = {"passed": "pass", "failed": "fail", "skipped": "skip", "errored": "err"}
_CASE_MARKS = {"passed": "✔", "failed": "✖", "skipped": "-", "errored": "!"}
_HEADS = {
    "regressed": "⚠ REGRESSED",
    "stale": "! stale",
    "allowed": "○ allowed",
    "improved": "✓ improved",
    "flaky": "~ flaky",
    "changed": "• changed",
    "unchanged": "=",
}
_DETAIL_WIDTH = 400


def card_text(card: Scorecard) -> str:
    red = sorted(row.agent for row in card.rows if row.red)
    sections = [_aligned(table(card)), *notes(card), f"RED: {', '.join(map(one_line, red))}" if red else ""]
    return "\n\n".join(filter(None, sections))


def table(card: Scorecard) -> list[list[str]]:
    """The cells, from the heading to the total."""
    counts = [row.counts for row in card.rows]
    return [
        ["AGENT", *map(str.upper, _COLUMNS.values()), "EXIT", "STATUS"],
        *(
            [one_line(row.agent), *(str(each[key]) for key in _COLUMNS), str(row.exit), _status(row)]
            for row, each in zip(card.rows, counts, strict=True)
        ),
        ["TOTAL", *(str(sum(each[key] for each in counts)) for key in _COLUMNS), "", ""],
    ]


def notes(card: Scorecard) -> list[str]:
    """What the table has no room for: each case that did not pass, pass rates, and cost."""
    unpassed = [
        case_line(row.agent, case)
        for row in card.rows
        for case in row.cases
        if case.verdict != "passed" and not (row.error and case.detail == row.error)
    ]
    rates = [_rate_line(row.agent, rate) for row in card.rows if (rate := row.reliability)]
    usage = sum((row.usage for row in card.rows), Usage())
    replayed = any(case.mode == "replay" for row in card.rows for case in row.cases)
    spent = f"Cost{' as recorded' if replayed else ''}: {cost(usage)}" if usage.calls else ""
    return list(filter(None, ["\n".join(unpassed), "\n".join(rates), spent]))


def case_line(agent: str, case: CaseResult) -> str:
    line = f"{_CASE_MARKS[case.verdict]} {one_line(agent)}/{one_line(case.name)}: {case.verdict}"
    if case.repeated:
        line += f" {case.passes}/{case.trials} {_interval(case.tally.interval)}"
    if case.mode == "scripted":
        line += ", scripted"
    if case.no_model:
        line += ", asked no model"
    return line + _aside(case.detail)


def diff_text(diff: Diff) -> str:
    lines = [f"=== DIFF vs {one_line(diff.against, 300)} ({one_line(diff.generated_at)}) ==="]
    for row in diff.rows:
        lines.append(f"  {_HEADS[row.status]} {one_line(row.agent)}: {_summary(row)}")
        lines += [f"      {line}" for line in _findings(row)]
    lines += [f"  --allow {one_line(waiver)} waived nothing" for waiver in diff.unused]
    return "\n".join([*lines, "", verdict_line(diff)])


def verdict_line(diff: Diff) -> str:
    stale = sum(move.kind == "stale" for row in diff.rows for move in row.moves)
    verdict = f"{diff.regressions} REGRESSION(S)" if diff.regressions else "No regressions"
    return f"{verdict}; {count(stale, 'stale case')} to record again" if stale else verdict


def _aligned(cells: list[list[str]]) -> str:
    cells = [[printable(cell) for cell in line] for line in cells]
    widths = [max(least, *(len(line[at]) for line in cells)) for at, least in enumerate((16, *[0] * 6))]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _status(row: ScorecardRow) -> str:
    if row.fault:
        return f"✖ {one_line(row.fault, _DETAIL_WIDTH)}"
    if not any(case.verdict != "skipped" for case in row.cases):
        return "- all skipped" if row.cases else "- no cases"
    asides = Counter(
        word
        for case in row.cases
        for word, applies in {
            "scripted": case.mode == "scripted",
            "asked no model": case.no_model,
            "stale": case.stale,
            "scored": case.scored,
            "flaky": case.repeated and 0 < case.passes < case.trials,
        }.items()
        if applies
    )
    aside = ", ".join(f"{number} {word}" for word, number in sorted(asides.items()))
    return ("✖ RED" if row.red else "✔ green") + _aside(aside)


def _rate_line(agent: str, rate: Json) -> str:
    return (
        f"{one_line(agent)}: pass rate {rate['pass_rate']:.0%} {_interval(rate['interval'])}, "
        f"pass^{rate['k']} {rate['pass_k']:.0%}"
    )


def _interval(ends: Sequence[float]) -> str:
    return f"[{ends[0]:.0%}, {ends[1]:.0%}]"


def _aside(detail: str | None) -> str:
    return f" ({one_line(detail, _DETAIL_WIDTH)})" if detail else ""


def _summary(row: RowDiff) -> str:
    if row.after is None:
        return "the agent is gone"
    if row.before is None:
        return "a new agent"
    moved = [
        f"{word} {row.before[key]}->{row.after[key]}"
        for key, word in _COLUMNS.items()
        if row.before[key] != row.after[key]
    ]
    return ", ".join(moved) or ("the same counts" if row.moves else "unchanged")


def _findings(row: RowDiff) -> Iterator[str]:
    order = list(_HEADS)
    # A cause that the whole row shares is said once.
    shared = {move.detail for move in row.moves if move.case is None}
    for move in sorted(row.moves, key=lambda move: (move.case is not None, order.index(move.kind))):
        yield _move_line(
            replace(move, detail=None) if move.case and move.detail in shared else move, row.status
        )
    if row.changed_files:
        yield f"changed: {one_line(', '.join(row.changed_files), 1000)}"
    yield from (f"wider policy: {one_line(each, _DETAIL_WIDTH)}" for each in row.wider_policy)
    if row.cost:
        yield f"cost of a trial: {', '.join(map(_cost_move, row.cost))}"


def _move_line(move: CaseChange, status: str) -> str:
    name = "the row" if move.case is None else one_line(move.case)
    tag = " [allowed by --allow]" if move.kind == "allowed" else f" [{move.kind}]" * (move.kind != status)
    return f"{name}: {move.before} -> {move.after}{_aside(move.detail)}{tag}"


def _cost_move(move: CostChange) -> str:
    share = f" ({move.after / move.before - 1:+.0%})" if move.before else ""
    if move.unit == "usd":
        return f"${move.before:.4f} -> ${move.after:.4f}{share}"
    return f"{move.before:,.0f} -> {move.after:,.0f} tokens{share}"

"""A scorecard and its diff as text and as Markdown. Names and details are kept to one line each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.evals.scorecard.diff import CaseChange, CostChange, Diff, RowDiff
from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow
from fleet.reports.markdown import code_block, code_span
from fleet.reports.run import cost
from fleet.reports.text import count, one_line, printable
from fleet.types.messages import Json, Usage

_COLUMNS = {"passed": "pass", "failed": "fail", "skipped": "skip", "errored": "err"}
_CASE_MARKS = {"passed": "✔", "failed": "✖", "skipped": "-", "errored": "!"}
_ROW_LABELS = {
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
    """Return the scorecard for a terminal: its table, its notes and the names of its red rows."""
    red = sorted(row.agent for row in card.rows if row.red)
    sections = [_aligned(table(card)), *notes(card), f"RED: {', '.join(map(one_line, red))}" if red else ""]
    return "\n\n".join(filter(None, sections))


def table(card: Scorecard) -> list[list[str]]:
    """Return the table's cells, from the heading to the total."""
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
    """Return the sections below the table: the cases that did not pass, pass rates, and cost."""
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
    """Return one case's result on one line."""
    line = f"{_CASE_MARKS[case.verdict]} {one_line(agent)}/{one_line(case.name)}: {case.verdict}"
    if case.repeated:
        line += f" {case.passes}/{case.trials} {_interval(case.tally.interval)}"
    if case.mode == "scripted":
        line += ", scripted"
    if case.no_model:
        line += ", asked no model"
    return line + _in_brackets(case.detail)


def diff_text(diff: Diff) -> str:
    """Return what changed since the baseline, row by row."""
    lines = [f"=== DIFF vs {one_line(diff.against, 300)} ({one_line(diff.generated_at)}) ==="]
    for row in diff.rows:
        lines.append(f"  {_ROW_LABELS[row.status]} {one_line(row.agent)}: {_summary(row)}")
        lines += [f"      {line}" for line in _findings(row)]
    lines += [f"  --allow {one_line(waiver)} waived nothing" for waiver in diff.unused]
    return "\n".join([*lines, "", verdict_line(diff)])


def verdict_line(diff: Diff) -> str:
    """Return the diff's conclusion: how many regressions and stale cases there are."""
    stale = sum(change.kind == "stale" for row in diff.rows for change in row.moves)
    verdict = f"{diff.regressions} REGRESSION(S)" if diff.regressions else "No regressions"
    return f"{verdict}; {count(stale, 'stale case')} to record again" if stale else verdict


def card_markdown(card: Scorecard, diff: Diff | None) -> str:
    """Return the scorecard as Markdown, for a pull request.

    Users' and models' text goes only in code, where links, tags and mentions have no effect.
    """
    red = sum(row.red for row in card.rows)
    headline = verdict_line(diff) if diff else count(red, "red row")
    heading, *rows, total = table(card)
    cells = [
        heading,
        ["---", *["---:"] * 5, "---"],
        *([_markdown_cell(agent), *numbers, _markdown_cell(status)] for agent, *numbers, status in rows),
        total,
    ]
    sections = [
        f"## Scorecard: {headline}",
        *([code_block(diff_text(diff))] if diff else []),
        "\n".join(f"| {' | '.join(line)} |" for line in cells),
        *map(code_block, notes(card)),
    ]
    return printable("\n\n".join(sections)) + "\n"


def _markdown_cell(text: str) -> str:
    # Parsers differ on a backslash before a bar, so a similar character replaces the bar.
    return code_span(" ".join(text.replace("|", "¦").split()))


def _aligned(cells: list[list[str]]) -> str:
    cells = [[printable(cell) for cell in line] for line in cells]
    widths = [max(least, *(len(line[at]) for line in cells)) for at, least in enumerate((16, *[0] * 6))]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _status(row: ScorecardRow) -> str:
    if row.fault:
        return f"✖ {one_line(row.fault, _DETAIL_WIDTH)}"
    if not any(case.verdict != "skipped" for case in row.cases):
        return "- all skipped" if row.cases else "- no cases"
    remarks = Counter(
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
    remark = ", ".join(f"{number} {word}" for word, number in sorted(remarks.items()))
    return ("✖ RED" if row.red else "✔ green") + _in_brackets(remark)


def _rate_line(agent: str, rate: Json) -> str:
    return (
        f"{one_line(agent)}: pass rate {rate['pass_rate']:.0%} {_interval(rate['interval'])}, "
        f"pass^{rate['k']} {rate['pass_k']:.0%}"
    )


def _interval(ends: Sequence[float]) -> str:
    return f"[{ends[0]:.0%}, {ends[1]:.0%}]"


def _in_brackets(detail: str | None) -> str:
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
    order = list(_ROW_LABELS)
    # A cause that the whole row shares is said once.
    shared = {change.detail for change in row.moves if change.case is None}
    for change in sorted(row.moves, key=lambda change: (change.case is not None, order.index(change.kind))):
        yield _change_line(
            replace(change, detail=None) if change.case and change.detail in shared else change, row.status
        )
    if row.changed_files:
        yield f"changed: {one_line(', '.join(row.changed_files), 1000)}"
    yield from (f"wider policy: {one_line(each, _DETAIL_WIDTH)}" for each in row.wider_policy)
    if row.cost:
        yield f"cost of a trial: {', '.join(map(_cost_change, row.cost))}"


def _change_line(change: CaseChange, status: str) -> str:
    name = "the row" if change.case is None else one_line(change.case)
    tag = (
        " [allowed by --allow]" if change.kind == "allowed" else f" [{change.kind}]" * (change.kind != status)
    )
    return f"{name}: {change.before} -> {change.after}{_in_brackets(change.detail)}{tag}"


def _cost_change(change: CostChange) -> str:
    share = f" ({change.after / change.before - 1:+.0%})" if change.before else ""
    if change.unit == "usd":
        return f"${change.before:.4f} -> ${change.after:.4f}{share}"
    return f"{change.before:,.0f} -> {change.after:,.0f} tokens{share}"

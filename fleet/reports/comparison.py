"""A comparison of models as text. The page shows the same table and notes."""

from collections import Counter

from fleet.evals.comparison.results import CaseTrials, Comparison, Gap, LeftOut, ModelScore, RowComparison
from fleet.reports.run import cost
from fleet.reports.text import aligned, count, duration, one_line

METHOD = (
    'Cost and time are for one trial. "Measurably worse" is by a one-sided exact sign test on paired cases '
    "(McNemar's, at one trial), at the 5% level."
)
_MARKS = {"passed": "✔", "failed": "✖", "errored": "!"}
_DETAIL_WIDTH = 400
_MOST_CASES_SHOWN = 20


def comparison_text(comparison: Comparison) -> str:
    """Return the comparison for a terminal: a section for each row, then what was left out and spent."""
    left_out = [f"  {left_out_line(each)}" for each in comparison.left_out]
    sections = [
        *(_row_text(row, comparison) for row in comparison.rows),
        "\n".join(["Not compared:", *left_out]) if left_out else "",
        "\n".join([*judge_lines(comparison), METHOD, f"Spent in all: {cost(comparison.usage)}"]),
    ]
    return "\n\n".join(filter(None, sections))


def table(row: RowComparison, comparison: Comparison) -> list[list[str]]:
    """Return the cells of a row's table, with its heading."""
    heading = ["Model", "Passed", "Pass rate", "95% interval", "Cost", "Judging", "Tokens", "Time", "Finding"]
    lines = [heading]
    for model in comparison.models:
        figures = _figures(row.scores[model]) if model in row.scores else ["-"] * (len(heading) - 2)
        lines.append([one_line(model), *figures, finding(row, model)])
    return lines


def finding(row: RowComparison, model: str) -> str:
    """Return a word or two on how a model did."""
    if model not in row.scores:
        return "not measured"
    if model == row.choice.model:
        return "chosen" if row.choice.conclusive else "tentative choice"
    return "measurably worse" if any(gap.model == model for gap in row.choice.worse) else ""


def notes(row: RowComparison) -> list[str]:
    """Return the grounds for a row's choice, and what errors kept out of it."""
    lines = list(map(_gap_line, row.choice.worse))
    for model, causes in row.errors.items():
        cause = one_line(Counter(causes).most_common(1)[0][0], _DETAIL_WIDTH)
        lines.append(f"{one_line(model)}: {count(len(causes), 'trial')} errored and did not count ({cause})")
    return lines


def scope_line(row: RowComparison, trials: int) -> str:
    """Return how many cases a row's figures rest on."""
    share = f"{len(row.counted):,} of " if len(row.counted) < len(row.cases) else ""
    return f"{share}{count(len(row.cases), 'case')}" + (f", {trials} trials each" if trials > 1 else "")


def judge_lines(comparison: Comparison) -> list[str]:
    """Return which model each judge stayed on, with a warning if that is one of those compared."""
    judges = comparison.judges
    if not judges:
        return ["No model judged: only checks decided these cases."]
    stayed = "; ".join(f"{judge} stayed on {', '.join(models)}" for judge, models in judges.items())
    judging = {model for models in judges.values() for model in models}
    both = ", ".join(name for name, model in comparison.models.items() if model in judging)
    warning = [f"A model may favour its own work, and this judged its own: {both}."] if both else []
    return [one_line(line, 1000) for line in (f"Judges: {stayed}.", *warning)]


def left_out_line(left_out: LeftOut) -> str:
    cases = f", {count(len(left_out.cases), 'case')}" if left_out.cases else ""
    return one_line(f"{left_out.agent}{cases}: {left_out.reason}", _DETAIL_WIDTH)


def outcome(case: CaseTrials) -> str:
    """Return how a case went on one model, as in "failed" or "2/3 passed"."""
    tally = case.tally
    return f"{tally.passes}/{tally.trials} passed" if tally.trials and case.trials[1:] else case.shown.verdict


def progress_line(model: str, agent: str, name: str, case: CaseTrials) -> str:
    where = f"{one_line(agent)}/{one_line(name)} on {one_line(model)}"
    return f"{_MARKS[case.shown.verdict]} {where}: {outcome(case)}"


def dollars(usd: float | None) -> str:
    """Format a cost with at least two significant digits, so that a small one does not read as free."""
    if usd is None:
        return "unknown"
    places = next((places for places in range(2, 12) if usd >= 10 ** (1 - places)), 12)
    return f"${usd:,.{places}f}" if usd else "$0"


def _row_text(row: RowComparison, comparison: Comparison) -> str:
    heading, *lines = table(row, comparison)
    sections = [
        f"=== {one_line(row.agent)}: {scope_line(row, comparison.trials)} ===\n"
        + aligned([[cell.upper() for cell in heading], *lines]),
        "\n".join([one_line(row.choice.summary, 1000), *notes(row)]),
        _differences_text(row),
    ]
    return "\n\n".join(filter(None, sections))


def _differences_text(row: RowComparison) -> str:
    differing = row.differing
    if not differing:
        return "They differ on no case." if len(row.scores) > 1 else ""
    lines = [["WHERE THEY DIFFER", *map(one_line, row.scores)]]
    for name in differing[:_MOST_CASES_SHOWN]:
        cases = (row.cases[name][model] for model in row.scores)
        lines.append([one_line(name, 60), *(f"{_MARKS[c.shown.verdict]} {outcome(c)}" for c in cases)])
    more = len(differing) - _MOST_CASES_SHOWN
    return aligned(lines) + (f"\nand {more:,} more, which --json and --html show" if more > 0 else "")


def _figures(score: ModelScore) -> list[str]:
    tally, about = score.tally, "~" if score.estimated else ""
    return [
        f"{tally.passes}/{tally.trials}",
        f"{tally.rate:.0%}",
        "[{:.0%}, {:.0%}]".format(*tally.interval),
        f"{about if score.usd else ''}{dollars(score.usd)}",
        dollars(score.judging_usd),
        "unknown" if score.tokens is None else f"{about}{score.tokens:,}",
        duration(score.seconds),
    ]


def _gap_line(gap: Gap) -> str:
    chance = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.3f}"
    return (
        f"{one_line(gap.model)} did worse than {one_line(gap.behind)} on {count(gap.lost, 'case')}, "
        f"and better on {gap.won:,} (sign test, {chance})."
    )

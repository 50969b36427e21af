"""The results as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median

from benchmarks.peers.figures import LARGE, Figure, Trials
from benchmarks.peers.script import Call
from benchmarks.peers.systems import FLEET, SYSTEMS, System


def results(figures: Sequence[Figure], trials: Trials) -> str:
    rows = [[figure.title, *(_cell(figure, system, trials) for system in SYSTEMS)] for figure in figures]
    return table(["Figure", *(system.name for system in SYSTEMS)], rows)


def targets(figures: Sequence[Figure], trials: Trials) -> str:
    rows = [
        [
            figure.title,
            f"{target.limit:g} of {target.whose}" if target.peers else f"{target.limit:g}",
            f"{reached:.{2 if target.peers else figure.decimals}f}",
            "met" if met else "**missed**",
        ]
        for figure in figures
        for target, reached, met in figure.standings(trials)
    ]
    return table(["Figure", "At most", "Fleet", "Target"], rows)


def root_requests(trials: Trials) -> str:
    seen = trials[FLEET, LARGE][0].seen
    plan, summary = (seen[Call(kind)].size for kind in ("plan", "summary"))
    return (
        f"At 2,000 parts the root's requests are {plan:,} bytes for the plan and {summary:,} for the summary."
    )


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _cell(figure: Figure, system: System, trials: Trials) -> str:
    if system not in figure.systems:
        return ""
    values = figure.values(system, trials)
    middle, least, most = (f"{pick(values):.{figure.decimals}f}" for pick in (median, min, max))
    return middle if least == most else f"{middle} ({least}–{most})"

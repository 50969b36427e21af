"""The HTML page of a comparison of models, with each row's chart of pass rate against cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleet.evals.comparison.results import Comparison, ModelScore, RowComparison
from fleet.reports import comparison as text
from fleet.reports.html.page import render_page
from fleet.reports.text import one_line

# The plot's edges, in the chart's own units. The names of the models stand to its right.
LEFT, RIGHT, TOP, BOTTOM = 60, 520, 16, 256
# The width of the band at either end that holds the models with no place on a logarithmic scale.
BAND = 70
LINE_HEIGHT = 18
CHARACTER_WIDTH = 9
LONGEST_LABEL = 48


@dataclass(frozen=True, slots=True)
class Point:
    """A model on the chart. Its interval runs from `low` to `high`, and its name stands at `label_y`."""

    score: ModelScore
    finding: str
    x: float
    y: float
    low: float
    high: float
    label_y: float

    @property
    def label(self) -> str:
        return one_line(self.score.model, LONGEST_LABEL)


@dataclass(frozen=True, slots=True)
class Chart:
    """A row's chart. Ticks are pairs of a place and a label. `dividers` set off the bands."""

    points: list[Point]
    cost_ticks: list[tuple[float, str]]
    rate_ticks: list[tuple[float, str]]
    dividers: list[int]

    @property
    def width(self) -> int:
        return RIGHT + 40 + CHARACTER_WIDTH * max(len(point.label) for point in self.points)


def comparison_html(comparison: Comparison) -> str:
    """Return the page for a comparison."""
    return render_page(
        "comparison",
        comparison=comparison,
        charts={row.agent: chart_of(row) for row in comparison.rows if row.scores},
        plot={"left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM},
        words=text,
    )


def chart_of(row: RowComparison) -> Chart:
    """Lay out a row's chart. Free models and those of unknown price each get a band beside the scale."""
    scores = sorted(row.scores.values(), key=lambda score: -score.tally.rate)
    free, unknown = (any(score.usd == cost for score in scores) for cost in (0, None))
    start, end = LEFT + BAND * free, RIGHT - BAND * unknown
    place, ticks = _log_scale([score.usd for score in scores if score.usd], start + 24, end - 32)
    bands = {0: LEFT + BAND / 2, None: RIGHT - BAND / 2}
    ticks += [(bands[0], "free")] * free + [(bands[None], "unknown")] * unknown
    heights = [_height(score.tally.rate) for score in scores]
    points: list[Point] = []
    for score, y, label_y in zip(scores, heights, _spread(heights), strict=True):
        x = place(score.usd) if score.usd else bands[None if score.usd is None else 0]
        if not score.usd:
            peers = [each for each in scores if each.usd == score.usd]
            x += ((peers.index(score) + 1) / (len(peers) + 1) - 0.5) * BAND
        low, high = map(_height, score.tally.interval)
        points.append(Point(score, text.finding(row, score.model), round(x, 1), y, low, high, label_y))
    rate_ticks = [(_height(quarter / 4), f"{quarter / 4:.0%}") for quarter in range(5)]
    return Chart(points, ticks, rate_ticks, [start] * free + [end] * unknown)


def _height(rate: float) -> float:
    return round(BOTTOM - rate * (BOTTOM - TOP), 1)


def _log_scale(
    costs: Sequence[float], start: float, end: float
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """Return the function that places a cost, and ticks at the powers of ten around all the costs."""
    lowest = math.floor(math.log10(min(costs, default=1)))
    highest = math.floor(math.log10(max(costs, default=1))) + 1

    def place(cost: float) -> float:
        return round(start + (math.log10(cost) - lowest) / (highest - lowest) * (end - start), 1)

    powers = range(lowest, highest + 1, math.ceil((highest - lowest) / 4)) if costs else ()
    return place, [(place(10.0**power), f"${10.0**power:,.{max(0, -power)}f}") for power in powers]


def _spread(heights: Sequence[float]) -> list[float]:
    """Move labels, which are given from the top down, a line apart and above the bottom of the plot."""
    placed: list[float] = []
    for index, height in enumerate(heights):
        lowest = BOTTOM - LINE_HEIGHT * (len(heights) - 1 - index)
        placed.append(max(min(height, lowest), placed[-1] + LINE_HEIGHT if placed else TOP))
    return placed

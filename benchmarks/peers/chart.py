"""The results as an SVG. It brings its own background, so it reads on a light page and on a dark one."""

from collections.abc import Iterator, Sequence
from html import escape
from statistics import median

from benchmarks.peers.figures import Figure, Trials
from benchmarks.peers.systems import FLEET, FLOOR, SYSTEMS

WIDTH, LABELS, BARS, ROW, MARGIN = 430, 135, 225, 22, 20
HEIGHT = ROW * (len(SYSTEMS) + 2)
STYLE = """
text { font-family: sans-serif; font-size: 12px; fill: #1f2328 } path { stroke: #1f2328 }
.paper { fill: #fff } .fleet { fill: #0969da } .peer { fill: #afb8c1 } .floor { fill: none; stroke: #818b98 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } path { stroke: #e6edf3 }
  .paper { fill: #0d1117 } .fleet { fill: #4493f8 } .peer { fill: #656c76 }
}
"""


def chart(figures: Sequence[Figure], trials: Trials) -> str:
    compared = [figure for figure in figures if figure.systems == SYSTEMS]
    width, height = 2 * WIDTH + MARGIN, HEIGHT * (len(compared) // 2 + 1) + MARGIN
    panels = [*(_panel(figure, trials) for figure in compared), _key()]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">',
        "<title>Fleet beside its peers. Shorter bars are better.</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{width}" height="{height}" rx="6"/>',
    ]
    for number, panel in enumerate(panels):
        x, y = MARGIN + number % 2 * WIDTH, MARGIN + number // 2 * HEIGHT
        lines += [f'<g transform="translate({x} {y})">', *panel, "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(figure: Figure, trials: Trials) -> Iterator[str]:
    scale = BARS / max(max(figure.values(system, trials)) for system in SYSTEMS)
    yield f'<text y="10" font-weight="bold">{escape(figure.title)}</text>'
    for row, system in enumerate(SYSTEMS, 1):
        values, y = figure.values(system, trials), ROW * row
        middle, least, most = (pick(values) * scale for pick in (median, min, max))
        kind = {FLEET: "fleet", FLOOR: "floor"}.get(system, "peer")
        yield f'<text y="{y + 11}">{escape(system.name)}</text>'
        yield f'<rect class="{kind}" x="{LABELS}" y="{y}" width="{middle:.1f}" height="14"/>'
        yield f'<path d="M{LABELS + least:.1f} {y + 7}H{LABELS + most:.1f}"/>'
        yield f'<text x="{LABELS + most + 6:.1f}" y="{y + 11}">{median(values):.{figure.decimals}f}</text>'


def _key() -> Iterator[str]:
    notes = (
        "Shorter is better.",
        "A bar is the median, and its line runs from least to most.",
        "Bare aiohttp is a floor: it validates and stores nothing.",
    )
    for row, note in enumerate(notes, 1):
        yield f'<text y="{ROW * row + 11}">{note}</text>'

"""Laying out a graph for drawing.

Nodes go in layers from the top. An edge that skips layers gets an empty slot, a lane, in each of them.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from fleet.graphs.order import START, GraphOrder
from fleet.graphs.spec import END, FAIL, Graph

NODE_HEIGHT, PILL_HEIGHT, PILL_WIDTH = 48, 26, 64
NARROWEST, LETTER_WIDTH, PADDING = 148, 8.5, 28
LAYER_HEIGHT, GAP, MARGIN = 84, 24, 36

Point = tuple[float, float]


@dataclass(eq=False, slots=True)
class Box:
    """A node, a start or end marker, or a lane if it has no name. `x` and `y` are its centre."""

    name: str = ""
    width: float = 0
    height: float = NODE_HEIGHT
    x: float = 0
    y: float = 0

    @property
    def is_node(self) -> bool:
        return self.name not in ("", START, END, FAIL)


@dataclass(frozen=True, slots=True)
class Edge:
    """A drawn edge. `path` is SVG path data, and `back` says that the edge leads upward."""

    source: str
    target: str
    back: bool
    path: str


@dataclass(frozen=True, slots=True)
class Drawing:
    """A laid-out graph, in pixels."""

    width: float
    height: float
    boxes: Sequence[Box]
    edges: Sequence[Edge]


def lay_out(graph: Graph) -> Drawing:
    """Return the positions of the reachable nodes and of the edges between them."""
    nodes = GraphOrder(graph).reachable
    pairs = [(START, name) for name in graph.start]
    pairs += [(name, target) for name in nodes for target in graph.nodes[name].targets]
    names = [START, *nodes, *(name for name in (END, FAIL) if any(name == to for _, to in pairs))]
    depths = _depths(names, pairs)
    boxes = {name: _box(name) for name in names}
    layers: dict[int, list[Box]] = defaultdict(list)
    for name in names:
        layers[depths[name]].append(boxes[name])
    routes: dict[tuple[str, str], list[Box]] = {}
    for pair in pairs:
        upper, lower = sorted(pair, key=depths.__getitem__)
        lanes = {depth: Box() for depth in range(depths[upper] + 1, depths[lower])}
        for depth, lane in lanes.items():
            layers[depth].append(lane)
        if upper != lower:
            routes[pair] = [boxes[upper], *lanes.values(), boxes[lower]]
    width = _place([layers[depth] for depth in sorted(layers)], list(routes.values()))
    edges = []
    for source, target in pairs:
        back = depths[target] <= depths[source]
        if source == target:
            path = _own_loop(boxes[source])
        else:
            path = _curve(_points(routes[source, target], list(routes.values()))[:: -1 if back else 1])
        edges.append(Edge(source, target, back, path))
    height = max(box.y + box.height / 2 for box in boxes.values()) + 2
    return Drawing(width, height, list(boxes.values()), edges)


def _box(name: str) -> Box:
    box = Box(name, max(NARROWEST, len(name) * LETTER_WIDTH + PADDING))
    return box if box.is_node else Box(name, PILL_WIDTH, PILL_HEIGHT)


def _depths(names: Sequence[str], pairs: Sequence[tuple[str, str]]) -> Mapping[str, int]:
    """Return the layer of each node: the length of the longest path down to it.

    `names` and `pairs` must be in topological order, apart from back edges.
    """
    position = {name: number for number, name in enumerate(names)}
    depths = dict.fromkeys(names, 0)
    for source, target in pairs:
        if position[source] < position[target]:
            depths[target] = max(depths[target], depths[source] + 1)
    return depths


def _place(layers: Sequence[list[Box]], routes: Sequence[Sequence[Box]]) -> float:
    """Centre each layer, ordering its boxes by where their edges come from. Return the drawing's width."""
    above: dict[Box, list[Box]] = defaultdict(list)
    for upper, lower in itertools.chain(*map(itertools.pairwise, routes)):
        above[lower].append(upper)
    widths = [sum(box.width + GAP for box in layer) - GAP for layer in layers]
    whole = max(widths) + 2 * MARGIN
    for depth, (layer, width) in enumerate(zip(layers, widths, strict=True)):
        left = (whole - width) / 2
        for box in sorted(layer, key=lambda box: fmean([each.x for each in above[box]] or [0])):
            box.x, box.y = left + box.width / 2, PILL_HEIGHT / 2 + 2 + depth * LAYER_HEIGHT
            left += box.width + GAP
    return whole


def _points(route: Sequence[Box], routes: Sequence[Sequence[Box]]) -> list[Point]:
    """Return an edge's points, from the top down. Edges that share a side of a box are spread along it."""

    def port(end: int, neighbour: int) -> float:
        box = route[end]
        sharing = sorted((each for each in routes if each[end] is box), key=lambda each: each[neighbour].x)
        place = next(number for number, each in enumerate(sharing) if each is route)
        return box.x + (place - (len(sharing) - 1) / 2) * min(GAP, box.width * 0.7 / len(sharing))

    top, *lanes, bottom = route
    through = [(lane.x, lane.y + side * lane.height / 2) for lane in lanes for side in (-1, 1)]
    return [(port(0, 1), top.y + top.height / 2), *through, (port(-1, -2), bottom.y - bottom.height / 2)]


def _curve(points: Sequence[Point]) -> str:
    bends = (
        f"C{x:g} {(y + to_y) / 2:g} {to_x:g} {(y + to_y) / 2:g} {to_x:g} {to_y:g}"
        for (x, y), (to_x, to_y) in itertools.pairwise(points)
    )
    return f"M{points[0][0]:g} {points[0][1]:g}{''.join(bends)}"


def _own_loop(box: Box) -> str:
    return f"M{box.x + box.width / 2:g} {box.y + 10:g}c{GAP} 4 {GAP} -24 0 -20"

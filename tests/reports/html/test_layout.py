"""Laying out any graph."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from fleet.graphs.nodes.checks import RunChecks
from fleet.graphs.spec import EdgeRule, Graph, GraphNode, Template
from fleet.reports.html.layout import lay_out

targets = st.lists(st.sampled_from([*"abcdef", "end", "fail"]), min_size=1, max_size=3, unique=True)


@given(st.fixed_dictionaries(dict.fromkeys("abcdef", targets)))
def test_boxes_never_overlap_and_only_back_edges_lead_up(edges):
    nodes = {
        name: GraphNode(name, 1, RunChecks(()), next=(EdgeRule(None, tuple(to)),))
        for name, to in edges.items()
    }
    drawing = lay_out(Graph({}, ("a",), Template(""), 50, nodes, "graph.yaml"))
    boxes = {box.name: box for box in drawing.boxes}
    for one, other in itertools.combinations(drawing.boxes, 2):
        assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2
    assert len(drawing.edges) == 1 + sum(len(edges.get(name, ())) for name in boxes)
    assert all(edge.back == (boxes[edge.target].y <= boxes[edge.source].y) for edge in drawing.edges)

import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.graphs.fake_edges import fake_edges, without_fake_edges
from fleet.graphs.nodes.models import PromptCall
from fleet.graphs.nodes.tools import RunCommand
from fleet.graphs.order import GraphOrder
from fleet.graphs.schedule import Schedule
from fleet.graphs.spec import END, Channel, EdgeRule, Graph, GraphNode, Template
from fleet.graphs.state import FinishedVisit, GraphState, WriteHistory
from fleet.types.home import HomeConfig
from fleet.types.work import Task
from tests.support.rule_graphs import decisions, flow, reading, run

CHANNELS = {"a": Channel(), "b": Channel(), "c": Channel("append"), "d": Channel("by_writer")}


def found(team):
    home = reading(team).home
    return {(each.source, each.target): each.cut for each in fake_edges(home.agents["flow"].graph, home)}


@pytest.mark.parametrize(
    "first, second, fate",
    [
        ({"prompt": "One."}, {"prompt": "Two."}, True),
        ({"agent": "reader"}, {"agent": "reader"}, True),
        ({"agent": "coder"}, {"prompt": "Two."}, False),
        ({"prompt": "One."}, {"run": "true"}, False),
        ({"prompt": "One."}, {"prompt": "Two.", "writes": "a"}, False),
        ({"prompt": "One."}, {"prompt": "{{ a }}"}, None),
        ({"prompt": "One."}, {"prompt": "{{ visits.first }}"}, None),
        ({"prompt": "One."}, {"prompt": "Two.", "after": "first"}, None),
        ({"prompt": "One."}, {"prompt": "Two.", "next": [{"when": "a", "to": "end"}, {"to": "fail"}]}, None),
        ({"agent": "coder"}, {"run": "true"}, None),
    ],
)
def test_an_edge_is_real_or_is_cut_only_where_that_is_safe(team, first, second, fate):
    team.agent("reader", tools={"read_file": "allow"})
    team.agent("coder", tools={"write_file": "allow"})
    nodes = {"first": {**first, "writes": "a", "next": "second"}, "second": second}
    flow(team, nodes, {"a": {}}, subagents=["reader", "coder"], tools={"bash": "allow"})
    assert found(team).get(("first", "second")) is fate


def test_the_ends_of_a_cut_edge_run_together_and_keep_what_they_need(team):
    both = threading.Barrier(2, timeout=60)

    def script(seen):
        if "Use " in seen.text:
            both.wait()
        return seen.messages[1]["content"].splitlines()[1].lower()

    nodes = {
        "base": {"prompt": "Base", "writes": "a", "next": "one"},
        "one": {"prompt": "Use {{ a }} once", "writes": "b", "next": "two"},
        "two": {"prompt": "Use {{ a }} twice", "writes": "c", "next": "both"},
        "both": {"prompt": "{{ b }}, {{ c }}", "writes": "d"},
    }
    flow(team, nodes, dict.fromkeys("abcd"), "{{ d }}", script=script)
    report = run(team).json
    assert report["parts"][0]["output"] == "use base once, use base twice"
    assert decisions(report) == ['two: It uses nothing that "one" writes, so that fake edge was cut.']


@st.composite
def graphs(draw):
    names = [f"n{number}" for number in range(draw(st.integers(2, 7)))]
    nodes = {}
    for place, name in enumerate(names):
        later = st.lists(st.sampled_from(names[place + 1 : place + 3] or [END]), min_size=1, unique=True)
        rules = [EdgeRule(None, tuple(draw(later)))]
        if draw(st.integers(0, 5)) == 0:
            rules.insert(0, EdgeRule(Template("sometimes"), (draw(st.sampled_from([*names, END])),)))
        text = Template("", draw(st.frozensets(st.sampled_from("abcd"), max_size=1)))
        action = draw(st.sampled_from([PromptCall] * 5 + [RunCommand]))(text)
        nodes[name] = GraphNode(name, 1, action, writes=(draw(st.sampled_from("abcd")),), next=tuple(rules))
    declared = {name: nodes[name] for name in draw(st.permutations(names))}
    return Graph(CHANNELS, ("n0",), Template(""), 100, declared, "graph.yaml")


def walked(graph):
    """What each visit saw, and the last state. A `when` holds on a node's first visit."""
    schedule, history, saw = Schedule(GraphOrder(graph)), WriteHistory(graph, Task("")), {}
    turns = schedule.begin(graph.start)
    for turn in turns:
        node, state = graph.nodes[turn.node], GraphState(history, turn.sees)
        saw[turn.node, turn.number] = {name: state[name] for name in node.reads}
        history.add(FinishedVisit(turn, dict.fromkeys(node.writes, f"{turn.node}-{turn.number}")))
        turns += schedule.finish(turn, node.next[0 if turn.number == 1 else -1].to)
    return saw, {name: GraphState(history, history.all)[name] for name in CHANNELS}


@settings(max_examples=200)
@given(graphs())
def test_cutting_changes_nothing_that_any_node_sees(graph):
    assert walked(without_fake_edges(graph, HomeConfig(Path(), {}))) == walked(graph)

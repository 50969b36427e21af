import itertools
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.graphs.nodes.models import PromptCall
from fleet.graphs.order import GraphOrder
from fleet.graphs.schedule import Schedule
from fleet.graphs.spec import END, Channel, EdgeRule, Graph, GraphNode, Template
from fleet.graphs.state import FinishedVisit, GraphState, WriteHistory
from fleet.types.work import Task

CHANNELS = {
    "log": Channel("append"),
    "count": Channel("sum"),
    "last": Channel("replace"),
    "names": Channel("unique"),
    "latest": Channel("by_writer"),
}
MOST_VISITS = 3


def graph_of(start, **choices):
    """Each node has a list of choices, and each choice is a string of one-letter targets."""
    nodes = {
        name: GraphNode(
            name, 1, PromptCall(Template("")), next=tuple(EdgeRule(None, (*to,) or (END,)) for to in rules)
        )
        for name, rules in choices.items()
    }
    return Graph(CHANNELS, tuple(start), Template(""), 1000, nodes, "graph.yaml")


@st.composite
def graphs(draw):
    names = "abcdefgh"[: draw(st.integers(2, 8))]
    some = st.lists(st.sampled_from(names), max_size=3).map(lambda to: [*dict.fromkeys(to)])
    choices = {name: draw(st.lists(some, min_size=1, max_size=3)) for name in names}
    return graph_of(draw(some) or "a", **choices)


def walk(graph, pick):
    """The last state, what each visit saw, and who ran beside whom. Edges depend on what a visit sees."""
    order = GraphOrder(graph)
    schedule, history = Schedule(order), WriteHistory(graph, Task(""))
    running, saw, beside = schedule.begin(graph.start), {}, set()
    called = set(graph.start)
    while running:
        beside |= {frozenset((a.node, b.node)) for a, b in itertools.combinations(running, 2)}
        turn = running.pop(pick(running))
        called.discard(turn.node)
        label, state = f"{turn.node}{turn.number}", GraphState(history, turn.sees)
        assert label not in saw and state["visits"][turn.node] == turn.number - 1
        saw[label] = {name: state[name] for name in CHANNELS}
        values = {"log": label, "count": 1, "last": label, "names": turn.node, "latest": label}
        history.add(FinishedVisit(turn, values))
        rules = graph.nodes[turn.node].next
        targets = rules[state["count"] % len(rules)].to if turn.number < MOST_VISITS else (END,)
        called |= set(targets) - {END}
        running += schedule.finish(turn, targets)
    assert not called, "a node was called and never ran"
    return {name: GraphState(history, history.all)[name] for name in CHANNELS}, saw, beside


@settings(max_examples=300)
@given(graphs(), st.integers())
def test_any_finishing_order_gives_the_same_state_and_loses_no_write(graph, seed):
    final, saw, _ = walk(graph, lambda running: 0)
    assert sorted(final["log"]) == sorted(saw) and final["count"] == len(saw)
    for label, seen in saw.items():
        assert seen["log"] == [
            each for each in final["log"][: final["log"].index(label)] if each in seen["log"]
        ]
    rng, order = random.Random(seed), GraphOrder(graph)
    for _ in range(4):
        again, saw_again, beside = walk(graph, lambda running: rng.randrange(len(running)))
        assert (again, saw_again) == (final, saw)
        assert beside <= order.together


def test_a_slow_branch_does_not_hold_up_an_unrelated_loop():
    graph = graph_of("sa", s=["j"], a=["b"], b=["a", "j"], j=[""])
    schedule = Schedule(GraphOrder(graph))
    slow, turn = schedule.begin(graph.start)
    for target in "babab":
        (turn,) = schedule.finish(turn, [target])
    assert (turn.node, turn.number) == ("b", 3)
    assert schedule.finish(turn, ["j"]) == []
    assert [each.node for each in schedule.finish(slow, ["j"])] == ["j"]


def test_branches_merge_in_declared_order_and_do_not_see_each_other():
    final, saw, _ = walk(graph_of("s", s=["ca"], a=["b"], b=["j"], c=["j"], j=[""]), lambda running: -1)
    assert final["log"] == ["s1", "a1", "b1", "c1", "j1"]
    assert saw["b1"]["log"] == ["s1", "a1"] and saw["c1"]["log"] == ["s1"]


def test_a_join_does_not_wait_for_a_branch_that_was_not_taken():
    assert walk(graph_of("s", s=["a", "b"], a=["j"], b=["j"], j=[""]), lambda _: 0)[0]["names"] == [*"saj"]


def test_the_two_sides_of_a_choice_cannot_run_together_even_after_a_fork():
    order = GraphOrder(graph_of("pq", p=["j"], q=["j"], j=["x", "y"], x=[""], y=[""]))
    assert order.together == {frozenset("pq")}
    assert order.ancestors("x") == set("pqj")


def test_nested_loops_have_their_own_heads_and_back_edges():
    order = GraphOrder(graph_of("a", a=["b"], b=["c"], c=["b", "d"], d=["a", ""]))
    assert order.loops == {"a": set("abcd"), "b": set("bc")}
    assert order.back_edges == {("c", "b"), ("d", "a")}

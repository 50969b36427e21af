from fleet.graphs.analysis import analyze, measure
from fleet.reports.plan import as_mermaid, as_text
from fleet.store.journal import Entry, Journal
from tests.support.rule_graphs import WORDS, fan_out, flow, reading, run

CHAIN = {
    "a": {"prompt": "A.", "writes": "a", "next": "b"},
    "b": {"prompt": "B.", "writes": "b", "next": "c"},
    "c": {"prompt": "C.", "writes": "c", "next": "d"},
    "d": {"prompt": "{{ a }} {{ b }} {{ c }}"},
}


def surveyed(team, measured=None):
    home = reading(team).home
    return analyze(home.agents["flow"], home.agents["flow"].graph, home, measured)


def test_two_fake_edges_of_three_are_two_thirds_with_no_model_call(team):
    flow(team, CHAIN, dict.fromkeys("abc"))
    plan = team.fleet("plan", "flow", "--json").json
    assert (plan["independent_fraction"], plan["advice"], team.server.seen) == (2 / 3, [], [])
    assert plan["fake_edges"] == [
        {"from": "a", "to": "b", "cut": True},
        {"from": "b", "to": "c", "cut": True},
    ]
    assert "Independent fraction: 2/3" in as_text(plan)
    assert "It runs as: [a | b | c] → d" in as_text(plan)
    assert 'n0 -.->|"fake, cut"| n1' in as_mermaid(plan)


def test_a_chain_of_real_edges_is_advised_against(team):
    flow(team, {"c": CHAIN["c"], "d": CHAIN["d"]}, dict.fromkeys("abc"))
    assert "single agent's loop" in surveyed(team)["advice"][0]


def test_a_fan_out_has_its_ceiling(team):
    fan_out(team, width=16, parallel_fraction=0.95)
    assert "scan: width 16, p = 0.95 declared, ceiling 9.14, asks after 20 items" in as_text(surveyed(team))
    assert surveyed(team)["advice"] == []


def test_a_condition_stays_text_in_a_chart(team):
    rules = [{"when": "task == '\"]-->x<b>'", "to": "end"}, {"to": "fail"}]
    flow(team, {"a": {"prompt": "A.", "next": rules}}, {})
    chart = team.fleet("plan", "flow", "--mermaid").out
    assert chart.startswith("flowchart TD\n") and chart.count("-->") == 3 and "<b>" not in chart


def test_the_last_run_is_measured(team):
    fan_out(team)
    run_id = run(team).json["run_id"]
    text = team.fleet("plan", "flow").out
    assert f"in run {run_id}" in text and "measured" in text and "→ scan" in text


def test_the_critical_path_is_the_slowest_chain_and_a_measured_p_only_warns(team):
    nodes = {
        "list": {"function": "nodes.py:numbers", "writes": "a", "next": ["scan", "aside"]},
        "scan": {"prompt": "{{ item }}", "schema": WORDS, "each": "a", "width": 16},
        "aside": {"function": "nodes.py:numbers"},
    }
    flow(team, nodes, {"a": {}})

    def entry(key, kind, node, seconds):
        return Entry(f"part-a/attempt-1/{key}", kind, {"graph": "flow", "node": node}, 0, seconds)

    journal = [entry(f"node-scan-1/item-{number}", "item", "scan", 1) for number in range(7)]
    journal += [
        entry(f"node-{n}-1", "node", n, took) for n, took in (("list", 3), ("aside", 0.5), ("scan", 1))
    ]
    measured = measure("run", Journal(None, journal), "flow", reading(team).home.agents["flow"].graph)
    assert (measured.critical_path, measured.parallel_fractions) == ({"list": 3, "scan": 1}, {"scan": 0.7})
    plan = surveyed(team, measured)
    assert plan["fan_outs"][0]["ceiling"] == 2.91
    assert plan["warnings"][0].startswith('fan-out does not pay: as measured, "scan" is at most 2.91 times')


def test_an_agent_that_is_no_graph_is_told_which_are(team):
    fan_out(team)
    ran = team.fleet("plan", "writer")
    assert (ran.code, ran.err.strip().endswith("Name a graph: flow.")) == (2, True)

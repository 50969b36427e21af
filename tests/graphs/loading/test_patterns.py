import textwrap

import pytest

HEAD = "state: {items: {}, out: {}}\noutput: '{{ out }}'\nnodes:\n"
WORKER = "supervise:\n  workers:\n    a: {prompt: Go., writes: out}\n"
# Each is a node, the line of its mistake in that node, and the words.
MISTAKES = [
    ("route: [bug]", 1, "at least two labels"),
    ("route: {bug: It is broken., idea: A wish.}", 1, 'the key "labels" is missing'),
    ("skeptics:\n  over: items\n  lenses: {}", 1, "would keep every finding"),
    ("skeptics:\n  over: items\n  agent: writer", 3, '"writer" is not a declared subagent'),
    ("skeptics:\n  over: items\n  text: '{{ item }}'", 1, 'what an "anchor" checks'),
    ("skeptics:\n  over: items\n  anchor: [quotes_in_source]", 3, 'did you mean "quotes_in_sources"'),
    ("summarize:\n  over: items\n  batch: 1", 3, "2 or more"),
    ("discover:\n  key: id", 1, "say what does the work"),
    ("discover:\n  prompt: Look.\n  round: 3", 3, 'did you mean "rounds"'),
    ("discover:\n  run: ls", 2, '"bash" is not granted'),
    ("supervise:\n  workers: {}", 1, "at least one worker"),
    (f"{WORKER}  rules:\n    - {{to: b}}", 5, 'unknown worker "b"'),
    (f"{WORKER}  rules:\n    - {{when: visits.b > 1, to: a}}", 5, 'unknown worker "b"'),
    (f"{WORKER}    b: {{prompt: Go., writes: out, next: a}}", 4, 'unknown key "next"'),
    (f"{WORKER}    end: {{prompt: Go., writes: out}}", 4, "rename this worker"),
]


@pytest.fixture
def check(team):
    def check(nodes):
        team.agent("graph", files={"graph.yaml": HEAD + nodes})
        team.agent("orchestrator", subagents=["graph"])
        ran = team.fleet("check")
        assert ran.code == 2
        return (ran.out + ran.err).splitlines()

    return check


def test_each_mistake_in_a_shape_is_reported_at_its_line(check):
    nodes, wanted = "", []
    for number, (node, line, words) in enumerate(MISTAKES):
        nodes += f"  n{number}:\n"
        wanted.append(("graph.yaml:{}: ".format((HEAD + nodes).count("\n") + line), words))
        nodes += textwrap.indent(node, "    ") + "\n"
    said = check(nodes)
    assert [each for each in wanted if not any(each[0] in line and each[1] in line for line in said)] == []


def test_a_misspelt_channel_to_run_over_is_refused(check):
    said = check("  n:\n    summarize: itmes\n")
    assert any("graph.yaml:5: " in line and 'did you mean "items"' in line for line in said)

import copy
import json

import pytest

from fleet.config.rule_table import SHIPPED
from fleet.graphs.rules import speedup
from fleet.types.rule_table import Fact
from tests.support.files import write
from tests.support.rule_graphs import WORDS, errors, fan_out, flow, reading, run
from tests.support.team import part

STATE = {"a": {}, "b": {}, "c": {}, "pile": "append", "seen": "unique"}
LIST = {"function": "nodes.py:numbers", "writes": "a", "next": "scan"}
SCAN = {"prompt": "{{ item }}", "schema": WORDS, "each": "a", "writes": "pile"}


def pile_of(size, prompt="{{ pile }}"):
    return {
        "list": {
            "prompt": "List.",
            "schema": {"type": "array", "minItems": size},
            "writes": "a",
            "next": "scan",
        },
        "scan": {**SCAN, "next": "culprit"},
        "culprit": {"prompt": prompt, "writes": "b"},
    }


def cycle(*rules, writes="pile"):
    return {"culprit": {"prompt": "Find.", "writes": writes, "next": list(rules)}}


UNTIL_FOUND = {"when": "pile or seen", "to": "end"}, {"to": "culprit"}
# The words, the graph, a word of the remedy, and what mends the node.
REFUSALS = [
    (
        "verifier sees worker transcript",
        {
            "work": {"prompt": "Work.", "writes": "a", "next": "culprit"},
            "culprit": {"prompt": "Judge {{ transcripts.work }}", "verifies": True},
        },
        "only the channel",
        {"prompt": "Judge {{ a }}"},
    ),
    ("raw pile exceeds the window", pile_of(41), "summarize", {"prompt": None, "summarize": "pile"}),
    (
        "two writers one file",
        {
            "fork": {"prompt": "Go.", "next": ["one", "culprit"]},
            "one": {"prompt": "One.", "files": ["notes/a.md"]},
            "culprit": {"prompt": "Two.", "files": ["./notes/a.md"]},
        },
        "its own file",
        {"files": ["notes/b.md"]},
    ),
    ("cycle without seen-set", cycle(*UNTIL_FOUND), '"unique"', {"writes": "seen"}),
    (
        "fan-out does not pay",
        {"list": {**LIST, "next": "culprit"}, "culprit": {**SCAN, "width": 16, "parallel_fraction": 0.7}},
        '"width"',
        {"width": 4},
    ),
    (
        "no output schema",
        {"list": {**LIST, "next": "culprit"}, "culprit": {"prompt": "{{ item }}", "each": "a"}},
        '"schema"',
        {"schema": WORDS},
    ),
]
each_refusal = pytest.mark.parametrize("words, nodes, remedy, mend", REFUSALS, ids=[r[0] for r in REFUSALS])


def answer(seen):
    return json.dumps(list(range(41))) if "minItems" in seen.text else {"word": "said"}


@each_refusal
def test_a_refusal_names_the_line_the_node_and_the_remedy(team, words, nodes, remedy, mend):
    flow(team, nodes, STATE)
    (error,) = errors(team)
    line = (team.home / "agents/flow/graph.yaml").read_text().splitlines().index("  culprit:") + 1
    assert error.startswith(f'agents/flow/graph.yaml:{line}: {words}: "culprit" ')
    assert remedy in error.rpartition(";")[2]


@each_refusal
def test_the_mended_graph_runs(team, words, nodes, remedy, mend):
    nodes = copy.deepcopy(nodes)
    nodes["culprit"] = {key: value for key, value in (nodes["culprit"] | mend).items() if value}
    flow(team, nodes, STATE, script=answer)
    assert run(team, "3", "--max-items", "41").json["status"] == "done"


@pytest.mark.parametrize("command", [("run", "3", "--agent", "flow"), ("plan", "flow")])
def test_refusals_come_before_any_model_call(team, command):
    for number, (_, nodes, _, _) in enumerate(REFUSALS):
        flow(team, nodes, STATE)
        (team.home / "agents/flow").rename(team.home / f"agents/flow{number or '-first'}")
    (team.home / "agents/flow-first").rename(team.home / "agents/flow")
    ran = team.fleet(*command)
    assert (ran.code, team.server.seen) == (2, [])
    assert all(words in ran.err for words, *_ in REFUSALS)


def writers(count):
    nodes = {f"w{number}": {"prompt": "Find.", "writes": "pile", "next": "sum"} for number in range(count)}
    return {"fork": {"prompt": "Go.", "next": list(nodes)}, **nodes, "sum": {"prompt": "{{ pile }}"}}


def verified_cycle(finder, verifier):
    return {
        "find": {"prompt": "Find.", "writes": finder, "next": "judge"},
        "judge": {
            "prompt": "Judge.",
            "verifies": True,
            "writes": verifier,
            "next": [{"when": "a", "to": "end"}, {"to": "find"}],
        },
    }


def files(first, second, joint):
    return {
        "fork": {"prompt": "Go.", "next": joint},
        "one": {"prompt": "One.", "files": [first]},
        "two": {"prompt": "Two.", "files": [second]},
    }


@pytest.mark.parametrize(
    "nodes, refused",
    [
        (pile_of(40), False),
        (
            pile_of(41, "{{ pile | length }} in the 'pile', first {{ pile[0] }}{% if pile %}.{% endif %}"),
            False,
        ),
        (pile_of(41, "{% for each in pile %}{{ each.word }}{% endfor %}"), True),
        (writers(40), False),
        (writers(41), True),
        (cycle({"when": "visits.culprit < 3", "to": "culprit"}, {"to": "end"}), False),
        (cycle({"when": "visits.culprit >= 3", "to": "end"}, {"to": "culprit"}), False),
        (cycle({"when": "a", "to": "culprit"}, {"when": "visits.culprit < 3", "to": "culprit"}), True),
        (cycle(*UNTIL_FOUND, writes="a"), False),
        (verified_cycle("seen", "pile"), False),
        (verified_cycle("pile", "seen"), True),
        (files("notes", "notes/a.md", ["one", "two"]), True),
        (files("notes", "notes.md", ["one", "two"]), False),
        (files("a.md", "a.md", [{"when": "a", "to": "one"}, {"to": "two"}]), False),
        ({"list": LIST, "scan": {"function": "nodes.py:numbers", "each": "a"}}, False),
        ({"list": LIST, "scan": {**SCAN, "width": 16, "parallel_fraction": 0.95}}, False),
        ({"list": LIST, "scan": {**SCAN, "width": 6, "parallel_fraction": 0.8}}, False),
        ({"list": LIST, "scan": {**SCAN, "width": 7, "parallel_fraction": 0.8}}, True),
        ({"list": LIST, "scan": {"agent": "writer", "each": "a"}}, True),
        ({"work": {"prompt": "Go.", "next": "tell"}, "tell": {"prompt": "{{ transcripts.work }}"}}, False),
    ],
)
def test_a_row_refuses_only_where_its_fact_holds(team, nodes, refused):
    flow(team, nodes, STATE, subagents=["writer"])
    words = [error.split(": ")[1] for error in errors(team)]
    assert len(words) == refused and set(words) <= {each[0] for each in REFUSALS}, errors(team)


def test_the_ceiling_is_amdahls():
    assert (round(speedup(0.95, 16), 2), round(speedup(0.70, 16), 2)) == (9.14, 2.91)


def own_table(team, text):
    write(team.home, {"agents/rules.yaml": text})


def test_a_pin_holds_however_the_table_was_saved(team):
    team.settings(rules=reading(team).home.rules.hash)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        saved = SHIPPED.read_text().replace("\n", "\r\n").encode(encoding)
        (team.home / "agents/rules.yaml").write_bytes(saved)
        assert errors(team) == []


def test_a_changed_table_under_a_pin_is_a_load_error(team):
    team.settings(rules=reading(team).home.rules.hash)
    own_table(team, SHIPPED.read_text().replace("threshold: 40", "threshold: 50"))
    (error,) = errors(team)
    assert error.startswith("agents/fleet.yaml:") and "the rule table has changed" in error
    team.settings(rules=error.partition("has the hash ")[2][:16])
    assert errors(team) == []


def test_a_home_can_have_other_thresholds(team):
    flow(team, pile_of(41), STATE)
    own_table(team, "version: 1\nrows: [{fact: pile_over_window, threshold: 41}]")
    assert errors(team) == []
    assert reading(team).home.rules[Fact.UNPROVEN].threshold == 20


def test_a_row_with_no_refused_edge_only_warns(team):
    flow(team, pile_of(41), STATE)
    own_table(team, "version: 1\nrows: [{fact: pile_over_window, refused_edge: null}]")
    assert errors(team) == []
    assert any("41 or more items" in problem.message for problem in reading(team).problems)


@pytest.mark.parametrize(
    "text, said",
    [
        ("version: 2", "needs a newer Fleet"),
        (
            "version: 1\nrows:\n- fact: pile_over_window\n  refused_edge:\n",
            "or null to make the row only warn",
        ),
        ("version: 1\nrows: [{fact: pile_over_window, refused_edge: }]", "or null to make the row only warn"),
        ("version: 1\nrows: [{fact: pile_over_window, refused_edge: ''}]", "but it is empty"),
        ("version: 1\nrows: [{fact: pile_over_windo}]", 'did you mean "pile_over_window"'),
        ("version: 1\nrows: [{fact: pile_over_window, threshold: 1}]", "2 or more"),
        ("version: 1\nrows: [{fact: speedup_too_low, threshold: 50}]", "from 0 to 1"),
        ("version: 1\nrows: [{fact: writers_share_file, threshold: 2}]", "remove it"),
        ("version: 1\nrows: [{fact: writers_share_file}, {fact: writers_share_file}]", "keep one"),
    ],
)
def test_a_mistake_in_a_homes_table_says_what_to_do(team, text, said):
    own_table(team, text)
    (error,) = errors(team)
    assert error.startswith("agents/rules.yaml:") and said in error


def test_a_run_records_its_table(team):
    fan_out(team)
    assert run(team).json["rule_table"] == reading(team).home.rules.hash


def test_a_plan_whose_part_needs_more_than_its_window_is_sent_back(team):
    own_table(team, "version: 1\nrows: [{fact: pile_over_window, threshold: 2}]")
    leaves = [part(name, "writer", "Write.") for name in "abc"]
    team.plans(*leaves, part("all", "writer", "Merge.", "a", "b", "c"))
    raw = team.scripts["orchestrator"]
    team.scripts["orchestrator"] = lambda seen: {**raw, "parts": leaves[:1]} if seen.turn else raw
    assert [each["id"] for each in team.run().json["parts"]] == ["a"]
    assert 'raw pile exceeds the window: part "all" needs 3 outputs' in team.seen("orchestrator")[1].text


def test_the_key_that_the_refusal_names_gives_an_agent_its_schema(team):
    nodes = {"list": {**LIST, "next": "culprit"}, "culprit": {"agent": "writer", "each": "a"}}
    flow(team, nodes, STATE, subagents=["writer"])
    (error,) = errors(team)
    assert 'its agent an "output" in agent.yaml' in error
    team.agent("writer", output=WORDS)
    assert not errors(team)

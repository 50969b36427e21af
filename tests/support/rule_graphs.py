"""A graph agent named `flow`, for tests of the rule table."""

import yaml

from fleet.config import read_home

WORDS = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
NUMBERS = "def numbers(task):\n    return list(range(int(task)))\n"
ANY_OUTPUT = {"checks": [{"not_contains": "never said"}]}


def flow(team, nodes, state, output="Done.", *, script="Said.", top=(), code=NUMBERS, **settings):
    graph = {"state": state, "output": output, **dict(top), "nodes": nodes}
    files = {"graph.yaml": yaml.safe_dump(graph, sort_keys=False), "nodes.py": code}
    team.agent("flow", script, rubric=ANY_OUTPUT, files=files, **settings)


def reading(team):
    return read_home(team.home, {})


def errors(team):
    return [str(problem) for problem in reading(team).errors]


def run(team, goal="3", *words):
    return team.run("--agent", "flow", *words, goal=goal)


def decisions(report):
    return [f"{each['node']}: {each['text']}" for each in report["decisions"]]


def fan_out(team, **keys):
    """`scan` calls a model for each number below the goal."""
    nodes = {
        "list": {"function": "nodes.py:numbers", "writes": "numbers", "next": "scan"},
        "scan": {"prompt": "Item {{ item }}.", "schema": WORDS, "each": "numbers", "writes": "found", **keys},
    }
    state = {"numbers": {}, "found": "append"}
    flow(team, nodes, state, "{{ found | length }} found", script=lambda seen: {"word": seen.text[-20:]})

"""A one-node graph on a scripted server, run through the real command."""

import json

import pytest
import yaml

from tests.support.team import scores


class Shaped:
    def __init__(self, team):
        self.team = team

    def write(self, node, script=None, *, items=(), state=None, code="", **settings):
        """`items` is in the channel of that name when the node starts, and `out` is the graph's output."""
        graph = {
            "state": {"items": {}, "out": {}, **(state or {})},
            "output": "{{ {'out': out} | tojson }}",
            "nodes": {
                "load": {"function": "nodes.py:load", "writes": "items", "next": "shape"},
                "shape": {"writes": "out", **node},
                **settings.pop("nodes", {}),
            },
        }
        files = {
            "graph.yaml": yaml.safe_dump(graph, sort_keys=False),
            "nodes.py": f"def load():\n    return {list(items)!r}\n\n\n{code}",
        }
        self.team.agent("graph", script, files=files, **settings)
        self.team.agent("orchestrator", subagents=["graph"])
        self.team.scripts["eval-grader"] = lambda seen: scores(seen, 5)

    def run(self, *graph, **keys):
        self.write(*graph, **keys)
        return self.command("run", "Do the job.", "--agent", "graph")

    def command(self, *words):
        self.ran = self.team.fleet(*words, "--json")
        self.part = next(each for each in self.ran.json["parts"] if each["agent"] == "graph")
        return self

    @property
    def out(self):
        assert self.part["status"] == "accepted", self.part
        return json.loads(self.part["output"])["out"]

    @property
    def prompts(self):
        return [seen.messages[1]["content"] for seen in self.team.seen("graph")]

    @property
    def decisions(self):
        return [each["text"] for each in self.ran.json["decisions"]]


@pytest.fixture
def shaped(team):
    return Shaped(team)

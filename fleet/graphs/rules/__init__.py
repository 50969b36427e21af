"""The rule table, and what it refuses before any model is called."""

from fleet.graphs.rules.facts import Facts
from fleet.graphs.spec import Graph
from fleet.types.agent import Agent
from fleet.types.errors import Problem
from fleet.types.home import HomeConfig


def refusals(graph: Graph, agent: Agent, home: HomeConfig) -> list[Problem]:
    """A problem for each place where a row's fact holds."""
    facts = Facts(graph, home)
    return [
        Problem(graph.file, node.line, row.says(f'"{node.name}" {finding}'), warning=not row.refused_edge)
        for row in home.rules.rows.values()
        for node, finding in facts.where(row)
    ]

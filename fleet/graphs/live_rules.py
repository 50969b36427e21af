"""The rules that are applied as a graph or a node starts, to the real data. The report has each decision."""

import re
from dataclasses import replace
from typing import Any

from fleet.graphs.fake_edges import fake_edges, without_fake_edges
from fleet.graphs.nodes.models import ModelNode
from fleet.graphs.nodes.summarize import summarize_in_layers
from fleet.graphs.rules import channels_shown_whole
from fleet.graphs.spec import Graph, GraphNode, Template
from fleet.graphs.templates import as_list, as_text, fill_data
from fleet.graphs.visit import Visit
from fleet.loop.converse import prompt_capacity
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.records import DecisionRecord
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.rule_table import Fact


async def cut_fake_edges(graph: Graph, scope: Scope) -> Graph:
    """Return the graph with its fake edges cut, and report each cut."""
    cut = without_fake_edges(graph, scope.run.home)
    for edge in fake_edges(graph, scope.run.home) if cut is not graph else ():
        step = (scope / keys.cut_edge(f"{edge.source}.{edge.target}")).step
        if edge.cut and not step.done:
            text = f'It uses nothing that "{edge.source}" writes, so that fake edge was cut.'
            scope.emit("decision", node=edge.target, text=text)
            await step.record(kinds.DECISION, DecisionRecord(scope.part, edge.target, text))
    return cut


async def apply_live_rules(visit: Visit) -> Visit:
    """Report what the rules say of a visit, and return it with any oversized channel summarised."""
    _report_duplicates(visit)
    _report_parallel_writers(visit)
    for path in channels_shown_whole(visit.node, visit.state.graph):
        visit = await _summarize_if_too_large(visit, path)
    return visit


def _report_duplicates(visit: Visit) -> None:
    for name, channel in visit.state.graph.channels.items():
        if channel.merge == "unique" and name in visit.node.reads:
            offered = sum(len(as_list(value)) for value in visit.state.writes_to(name))
            if repeats := offered - len(visit.state[name]):
                visit.report_decision(
                    f'Duplicates in "{name}" marked seen and left out: {repeats:,} of {offered:,}.'
                )


def _report_parallel_writers(visit: Visit) -> None:
    node, graph, home = visit.node, visit.state.graph, visit.scope.run.home
    if not _writes_files(node, visit.agent, home):
        return
    others = [
        f'"{name}"'
        for name, other in graph.nodes.items()
        if visit.state.order.can_run_together(node.name, name) and _writes_files(other, visit.agent, home)
    ]
    if others := ["its other items"] * (node.each is not None and node.width != 1) + others:
        visit.report_decision(
            f"Its writes could collide with those of {', '.join(others)}, "
            "so each gets its own workspace and lands through the merge gate."
        )


def _writes_files(node: GraphNode, owner: Agent, home: HomeConfig) -> bool:
    return any(action.writes_files(owner, home) for action in node.action.nested)


async def _summarize_if_too_large(visit: Visit, path: str) -> Visit:
    """Replace the channel or field `path` with a summary, if it is more than one model call can hold."""
    home, action = visit.scope.run.home, visit.node.action
    assert isinstance(action, ModelNode)
    template, reader = action.template(visit.node), action.answerer(visit.agent, home)
    assert template and reader
    value = fill_data(Template(f"{{{{ {path} }}}}"), visit.variables)
    items, most = _items(value), int(home.rules[Fact.PILE].threshold)
    capacity = prompt_capacity(reader, visit.scope)
    if len(items) <= most and (len(items) < 2 or len(as_text(value)) <= capacity):
        return visit
    visit.report_decision(
        f'"{path}" has {len(items):,} items, more than one call holds, so it gets a summary layer.'
    )
    name = f"summary_of_{path.replace('.', '_')}"
    purpose = (
        visit.render(template, **_emptied(path.split("."), visit.variables)).strip() or visit.state.task.text
    )
    model = next(iter(action.models), None)
    whole = replace(visit, node=replace(visit.node, each=None))
    summary = await whole.child(name).once(
        kinds.SUB_STEP, lambda inner: summarize_in_layers(inner, items, purpose, most, model)
    )
    return _with_summary(visit, action, template, path, name, summary)


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [{key: item} for key, held in value.items() for item in as_list(held)]
    return as_list(value)


def _with_summary(
    visit: Visit, action: ModelNode, template: Template, path: str, name: str, summary: str
) -> Visit:
    """Return the visit with the summary in place of `{{ path }}`.

    If the template loops over the items instead, the loop gets none, and the summary is added at the end.
    """
    shown = rf"\{{\{{-?\s*{re.escape(path)}\s*(\|\s*(tojson|join(\([^)]*\))?)\s*)?-?\}}\}}"
    text, places = re.subn(shown, f"{{{{ {name} }}}}", template.text)
    if not places:
        text += f"\n\nA summary of {path}:\n{{{{ {name} }}}}"
    node = action.with_template(visit.node, replace(template, text=text))
    values = {**visit.values, name: summary}
    if path in channels_shown_whole(node, visit.state.graph):
        values |= _emptied(path.split("."), visit.variables)
    return replace(visit, node=node, values=values)


def _emptied(names: list[str], held: Any) -> dict[str, Any]:
    """Return the variable that a path starts with, with the items at the path's end removed."""
    first, *rest = names
    if rest:
        return {first: {**held[first], **_emptied(rest, held[first])}}
    return {first: {} if isinstance(held[first], dict) else _SummarizedList(held[first])}


class _SummarizedList(list[Any]):
    """A list that has been summarised. A loop finds it empty, but its length and indexes still work."""

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

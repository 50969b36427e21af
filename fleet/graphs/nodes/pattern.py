"""The base class of the ready-made patterns, and the parsers and sub-steps that they share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fleet.graphs.nodes.base import DeclaredNames, Fields, NodeType, Parsers, TypeChooser
from fleet.graphs.nodes.models import AgentCall, PromptCall
from fleet.graphs.nodes.tools import FunctionCall, RunCommand, ToolUse
from fleet.graphs.spec import GraphNode, NodeAction, Template
from fleet.graphs.templates import as_list, fill_data
from fleet.parsing.parsers import Parser, record, short_or_long
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.messages import Json, ModelSpec
from fleet.types.schemas import strict_object

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

_VERBATIM = Template("{{ prompt }}")


class Pattern(NodeType):
    """A type of node that runs several basic actions, each as a journaled sub-step.

    Its settings are nested under its `yaml_key`. A `model` of None is the folder's.
    """

    __slots__ = ()

    is_pattern = True

    @property
    def models(self) -> tuple[ModelSpec | None, ...]:
        return (getattr(self, "model", None),)

    def is_capped(self, node: GraphNode) -> bool:
        return node.each is not None


class InnerAction(TypeChooser):
    """Reads the action inside a pattern: the finder of `discover`, or a worker of `supervise`.

    `check` and `approve` are left out, since only a node of its own stops at a no.
    """

    def __init__(self, declared: DeclaredNames) -> None:
        super().__init__((AgentCall, PromptCall, ToolUse, RunCommand, FunctionCall), declared)

    def build(self, fields: Fields, place: YamlNode) -> NodeAction:
        return self.type_of(fields, place, "say what does the work").from_fields(fields, place)


def with_shorthand(key: str, short: Parser[Any], parsers: Parsers) -> Parser[Fields]:
    """Return a parser for a mapping that requires `key`, or for that key's value alone."""
    return short_or_long(short.then(lambda value, _: {key: value}), record(parsers, required=(key,)))


async def ask(
    visit: Visit, name: str, prompt: str, model: ModelSpec | None, schema: Json | None = None
) -> Any:
    """Make one model call, which is told nothing but `prompt` and the folder's instructions."""
    return await visit.run_sub_step(PromptCall(_VERBATIM, model, schema), name, prompt=prompt)


async def choose(visit: Visit, name: str, prompt: str, model: ModelSpec | None, among: Iterable[str]) -> str:
    """Have a model pick one of some names."""
    schema = strict_object(choice={"type": "string", "enum": list(among)})
    return str((await ask(visit, name, prompt, model, schema))["choice"])


def items_of(over: Template, visit: Visit) -> list[Any]:
    """Evaluate an `over` expression. An unwritten channel has no items, and any value but a list is one."""
    value = fill_data(replace(over, text=f"{{{{ {over.text} }}}}"), visit.variables)
    return [] if value == "" else as_list(value)

"""How a type of node is read from graph.yaml."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

from fleet.graphs.spec import BUILT_IN_NAMES, NodeAction, Template, find_all
from fleet.parsing.names import match, nearest, quote, unknown
from fleet.parsing.parsers import Parser, all_valid
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.types.checks import Check
from fleet.types.messages import ModelSpec

T = TypeVar("T")

# The parsed values of a YAML mapping, and the parser for each of its keys.
Fields = dict[str, Any]
Parsers = dict[str, Parser[Any]]


@dataclass(frozen=True, slots=True)
class DeclaredNames:
    """The names that a graph.yaml may use. `tools` are all that exist, and `grants` those of the policy."""

    subagents: Collection[str] = ()
    tools: Collection[str] = tuple(BUILT_IN_TOOLS)
    grants: Collection[str] = ()
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    channels: Collection[str] = ()
    nodes: Collection[str] = ()

    def subagent(self, name: str, place: YamlNode) -> str:
        """Return a subagent's name as it is declared, or report an error."""
        if (found := match(name, self.subagents)) is None:
            meant = nearest(name, self.subagents)
            advice = f"did you mean {quote(meant)}?" if meant else 'add it to "subagents" in agent.yaml'
            raise place.error(f"{quote(name)} is not a declared subagent; {advice}")
        return found

    def granted_tool(self, name: str, place: YamlNode) -> str:
        """Return a tool's name as the policy grants it, or report an error."""
        if (found := match(name, self.tools)) is None:
            raise place.error(unknown("tool", name, self.tools))
        if found not in self.grants:
            raise place.error(
                f'{quote(found)} is not granted; add "{found}: allow" to the tools in policy.yaml'
            )
        return found

    def reject_templates(self, found: tuple[Check, ...], place: YamlNode) -> tuple[Check, ...]:
        """Refuse a check that looks like a template: `not_contains: "{{ secret }}"` would pass anything."""
        texts = find_all([check.value for check in found if not isinstance(check.value, Template)], str)
        for name in (name for text in texts for name in re.findall(r"\{\{\s*(\w+)", text)):
            if name in (*self.channels, *BUILT_IN_NAMES):
                raise place.error(f"a check is not a template; test {quote(name)} in a run or function node")
        return found


class NodeType(NodeAction):
    """An `NodeAction` that can be read from graph.yaml."""

    __slots__ = ()

    # If the node's `input` means nothing to this type, the key in which that text belongs.
    input_belongs_in: ClassVar[str | None] = None
    # What to advise when the node also has a key of another type.
    stray_key_advice: ClassVar[str] = "remove it"

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        """Return the parser of `yaml_key`, and of each other key that only this type of node may have."""
        raise NotImplementedError

    @classmethod
    def from_fields(cls, fields: Fields, place: YamlNode) -> Self:
        """Build the action from a node's parsed keys. By default, the parser of `yaml_key` has built it."""
        action: Self = fields[cls.yaml_key]
        return action


class TypeChooser:
    """Finds which of some types a YAML mapping is. `parsers` has the keys of them all."""

    def __init__(self, types: Iterable[type[NodeType]], declared: DeclaredNames) -> None:
        by_type = {each: each.parsers(declared) for each in types}
        self._types = {each.yaml_key: each for each in by_type}
        self._owners = {key: each.yaml_key for each, parsers in by_type.items() for key in parsers}
        self.parsers = {key: parser for parsers in by_type.values() for key, parser in parsers.items()}

    def type_of(self, fields: Fields, place: YamlNode, missing: str) -> type[NodeType]:
        """Return the one type that the keys select. `missing` starts the error if they select none."""
        given = [key for key in self._types if key in fields]
        if not given:
            raise place.error(f"{missing}, with one of: {', '.join(self._types)}")
        if len(given) > 1:
            raise place.error(f"this has both {quote(given[0])} and {quote(given[1])}; make a node of each")
        chosen = self._types[given[0]]
        strays = {key: owner for key, owner in self._owners.items() if key in fields and owner != given[0]}
        for key, owner in strays.items():
            place.error(f"{quote(key)} goes only with {quote(owner)}; {chosen.stray_key_advice}")
        if strays:
            raise Invalid
        return chosen


def build_if_valid(parser: Parser[Fields], build: Callable[[Fields, YamlNode], T]) -> Parser[T]:
    """Return a parser that calls `build` only if every key was valid, with the place of the mapping's key."""
    return all_valid(parser).then(lambda fields, place: build(fields, place.key or place))

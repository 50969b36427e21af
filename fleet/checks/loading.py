"""Parsing the list of checks in a rubric, a graph's node or an eval case."""

from collections.abc import Collection

from fleet.checks.built_in import DEFINITIONS
from fleet.checks.definition import KnownNames
from fleet.parsing.names import match, unknown
from fleet.parsing.parsers import Parser, list_of, record, refused
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import Check


def checks(
    tools: Collection[str], agents: Collection[str] = (), *, in_eval: bool = False
) -> Parser[tuple[Check, ...]]:
    """Return the parser of a list of checks that may name these tools and agents. Reuse it for many files."""
    known = KnownNames(tools, agents)
    parsers = {
        name: definition.parser_for(known).about(definition.description)
        if in_eval or not definition.cases_only
        else refused(f'"{name}" looks at a whole run; move it to an eval case')
        for name, definition in DEFINITIONS.items()
    }
    mapping = record(parsers, noun="check")
    offered = mapping.schema["properties"]
    with_default = [name for name in offered if DEFINITIONS[name].default is not None]

    def read(node: YamlNode) -> list[Check]:
        if node.is_null or not isinstance(node.value, str):
            return [Check(name, value) for name, value in mapping.read(node).items()]
        if name := match(node.value, with_default):
            return [Check(name, DEFINITIONS[name].default)]
        if name := match(node.value.partition(":")[0], offered):
            raise node.error(f'write "{name}: value", with a space after the colon')
        raise node.error(unknown("check", node.value, offered))

    item = Parser(read, {"anyOf": [mapping.schema, {"enum": with_default}]})
    return list_of(item).then(lambda items, _: tuple(check for found in items for check in found))

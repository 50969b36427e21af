"""A graph's templates and conditions: read for what they use, and filled in under a sandbox.

Values are only ever inserted, so text from a user or a model is never read as a template.
"""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fleet.graphs.spec import Template
from fleet.parsing.names import quote
from fleet.parsing.parsers import DATA, TEXT, TRIMMED, Parser
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.errors import Reason, Stop

_LONE_EXPRESSION = re.compile(r"\s*\{\{((?:(?!\{\{|\}\}).)*)\}\}\s*", re.DOTALL)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=plain)


def plain(value: Any) -> Any:
    """What Jinja's own values are as data."""
    import jinja2

    if isinstance(value, jinja2.Undefined):
        return None
    return dict(value) if isinstance(value, Mapping) else list(value)


def fill(template: Template, names: Mapping[str, Any], show: Callable[[Any], str] | None = None) -> str:
    """`show` turns each value into the text that stands for it."""
    from fleet.graphs.loading.sandbox import SHOW

    with _explained(template):
        compiled, used = _compiled(template.text)
        return str(compiled.render(_given(used, names) | {SHOW: show or shown}))


def holds(when: Template, names: Mapping[str, Any]) -> bool:
    with _explained(when):
        return bool(_evaluated(when.text, names))


def fill_data(value: Any, names: Mapping[str, Any]) -> Any:
    """Each template in some data, filled in. One that is a lone `{{ value }}` keeps that value's type."""
    if isinstance(value, Mapping):
        return {key: fill_data(each, names) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [fill_data(each, names) for each in value]
    if not isinstance(value, Template):
        return value
    if not (lone := _LONE_EXPRESSION.fullmatch(value.text)) or lone[1][:1] == "-" or lone[1][-1:] == "-":
        return fill(value, names)
    with _explained(value):
        found = json.loads(json.dumps(_evaluated(lone[1], names), default=plain))
    return "" if found is None else found


def shown(value: Any) -> str:
    return as_text(value) if value or isinstance(value, int | float) else ""


def _evaluated(text: str, names: Mapping[str, Any]) -> Any:
    compiled, used = _expression(text)
    return compiled(_given(used, names))


def _given(used: frozenset[str], names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name in used if (value := names.get(name)) is not None}


@contextlib.contextmanager
def _explained(template: Template) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # An expression can raise anything.
        raise Stop(Reason.AGENT_ERROR, f"{quote(template.text)} cannot be worked out: {error}") from error


@functools.cache
def _compiled(text: str) -> tuple[Any, frozenset[str]]:
    from fleet.graphs.loading.sandbox import SANDBOX, variables

    tree = SANDBOX.parse(text)
    return SANDBOX.from_string(tree), variables(tree)


@functools.cache
def _expression(text: str) -> tuple[Any, frozenset[str]]:
    from fleet.graphs.loading.sandbox import SANDBOX, variables

    return SANDBOX.compile_expression(text), variables(SANDBOX.parse(f"{{{{ {text} }}}}"))


def _nodes_named(text: str, name: str) -> frozenset[str]:
    """The nodes that are written as `name.node`. It holds "*" if `name` is used in any other way."""
    from jinja2 import nodes

    from fleet.graphs.loading.sandbox import SANDBOX

    if name not in text:
        return frozenset()
    tree = SANDBOX.parse(text)
    found = [
        each.attr if isinstance(each, nodes.Getattr) else str(getattr(each.arg, "value", "*"))
        for each in tree.find_all((nodes.Getattr, nodes.Getitem))
        if isinstance(each, nodes.Getattr | nodes.Getitem) and getattr(each.node, "name", None) == name
    ]
    uses = sum(each.name == name for each in tree.find_all(nodes.Name))
    return frozenset(found + ["*"] * (uses > len(found)))


def _read(text: str, node: YamlNode, *, condition: bool = False) -> Template:
    import jinja2

    if condition and (lone := _LONE_EXPRESSION.fullmatch(text)):
        text = lone[1].strip()
    try:
        reads = (_expression if condition else _compiled)(text)[1]
        whole = f"{{{{ {text} }}}}" if condition else text
        transcripts, visits = _nodes_named(whole, "transcripts"), _nodes_named(whole, "visits")
    except (jinja2.TemplateSyntaxError, RecursionError, SyntaxError) as error:
        noun, advice = (
            ("condition", "write it as in: result.exit_code == 0 and visits.verify < 3")
            if condition
            else ("template", "write a value as {{ name }}")
        )
        raise node.error(f"not a valid {noun} ({str(error).rstrip('.')}); {advice}") from error
    return Template(text, reads, transcripts, visits, node.line)


def _templates_in(node: YamlNode) -> Any:
    if isinstance(node.value, dict):
        return {key: _templates_in(each) for key, each in node.value.items()}
    if isinstance(node.value, list):
        return [_templates_in(each) for each in node.value]
    value = DATA.read(node)
    return _read(value, node) if isinstance(value, str) else value


TEMPLATE = TEXT.then(_read)
CONDITION = TRIMMED.then(functools.partial(_read, condition=True))
TEMPLATED_DATA: Parser[Any] = Parser(_templates_in, {})

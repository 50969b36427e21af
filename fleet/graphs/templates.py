"""A graph's Jinja templates and conditions: parsing them, and evaluating them in a sandbox.

Values are only ever inserted, so text from a user or a model is never read as a template.
"""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from fleet.graphs.spec import Template
from fleet.parsing.names import quote
from fleet.parsing.parsers import DATA, TEXT, TRIMMED, Parser
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import delimit, excerpt
from fleet.prompts.ranking import closest, sentences
from fleet.types.errors import Reason, Stop

_LONE_EXPRESSION = re.compile(r"\s*\{\{((?:(?!\{\{|\}\}).)*)\}\}\s*", re.DOTALL)
# The variable that holds the function which turns values into text. A template cannot write this name.
_SHOW = "(show)"


class _Unwritten(jinja2.ChainableUndefined):
    """The value of an unwritten channel. It is empty, equals nothing, and is 0 in a sum or a comparison."""

    def __lt__(self, other: Any) -> Any:
        return other > 0

    def __le__(self, other: Any) -> Any:
        return other >= 0

    def __gt__(self, other: Any) -> Any:
        return other < 0

    def __ge__(self, other: Any) -> Any:
        return other <= 0

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__


class _TemplateSandbox(ImmutableSandboxedEnvironment):
    """The environment of a graph's templates. They cannot change a value or reach Python's internals."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Prefer a mapping's key to its method, so that `report.items` is the data."""
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def unsafe_undefined(self, obj: Any, attribute: str) -> jinja2.Undefined:
        raise jinja2.exceptions.SecurityError(f'a template may not use "{attribute}"')


@jinja2.pass_context
def _show(context: jinja2.runtime.Context, value: Any) -> Any:
    return context[_SHOW](value)


_SANDBOX = _TemplateSandbox(undefined=_Unwritten, finalize=_show, trim_blocks=True, optimized=False)
_SANDBOX.globals = {"range": _SANDBOX.globals["range"]}
_SANDBOX.filters.update(closest=closest, sentences=sentences)
# Jinja's own `tojson` escapes for HTML.
_SANDBOX.filters.update(
    data=delimit, excerpt=excerpt, tojson=lambda value: json.dumps(value, ensure_ascii=False, default=str)
)


def as_text(value: Any) -> str:
    """Return text as it is, None as empty text, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=_to_plain_data)


def display(value: Any) -> str:
    """Return a value as a template shows it: like `as_text`, but an empty list or mapping is empty text."""
    return as_text(value) if value or isinstance(value, int | float) else ""


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def item_key(item: Any, key: str | None) -> str:
    """Return what tells an item from others: its field `key`, or else all of it."""
    return json.dumps(item[key] if key else item, sort_keys=True)


def _to_plain_data(value: Any) -> Any:
    """Convert one of Jinja's own values, such as a generator, to what JSON can hold."""
    if isinstance(value, jinja2.Undefined):
        return None
    return dict(value) if isinstance(value, Mapping) else list(value)


def fill(template: Template, names: Mapping[str, Any], show: Callable[[Any], str] | None = None) -> str:
    """Render a template. `show` turns each value into text, and is `display` by default."""
    with _errors_as_stop(template):
        compiled, used = _compile_template(template.text)
        return str(compiled.render(_defined(used, names) | {_SHOW: show or display}))


def holds(when: Template, names: Mapping[str, Any]) -> bool:
    """Whether a condition is true."""
    with _errors_as_stop(when):
        return bool(_evaluate(when.text, names))


def fill_data(value: Any, names: Mapping[str, Any]) -> Any:
    """Render each template in nested data. One that is a lone `{{ value }}` keeps that value's type."""
    if isinstance(value, Mapping):
        return {key: fill_data(each, names) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [fill_data(each, names) for each in value]
    if not isinstance(value, Template):
        return value
    if not (lone := _LONE_EXPRESSION.fullmatch(value.text)) or lone[1][:1] == "-" or lone[1][-1:] == "-":
        return fill(value, names)
    with _errors_as_stop(value):
        found = json.loads(json.dumps(_evaluate(lone[1], names), default=_to_plain_data))
    return "" if found is None else found


def _variables_in(tree: nodes.Template) -> frozenset[str]:
    return frozenset(meta.find_undeclared_variables(tree))


def _evaluate(text: str, names: Mapping[str, Any]) -> Any:
    compiled, used = _compile_expression(text)
    return compiled(_defined(used, names))


def _defined(used: frozenset[str], names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name in used if (value := names.get(name)) is not None}


@contextlib.contextmanager
def _errors_as_stop(template: Template) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # An expression can raise anything.
        raise Stop(Reason.AGENT_ERROR, f"{quote(template.text)} cannot be worked out: {error}") from error


@functools.cache
def _compile_template(text: str) -> tuple[Any, frozenset[str]]:
    tree = _SANDBOX.parse(text)
    return _SANDBOX.from_string(tree), _variables_in(tree)


@functools.cache
def _compile_expression(text: str) -> tuple[Any, frozenset[str]]:
    return _SANDBOX.compile_expression(text), _variables_in(_SANDBOX.parse(f"{{{{ {text} }}}}"))


def _nodes_named(text: str, name: str) -> frozenset[str]:
    """Return the nodes that are written as `name.node`, and "*" if `name` is used in any other way."""
    if name not in text:
        return frozenset()
    tree = _SANDBOX.parse(text)
    found = [
        each.attr if isinstance(each, nodes.Getattr) else str(getattr(each.arg, "value", "*"))
        for each in tree.find_all((nodes.Getattr, nodes.Getitem))
        if isinstance(each, nodes.Getattr | nodes.Getitem) and getattr(each.node, "name", None) == name
    ]
    uses = sum(each.name == name for each in tree.find_all(nodes.Name))
    return frozenset(found + ["*"] * (uses > len(found)))


def _parse(text: str, node: YamlNode, *, condition: bool = False) -> Template:
    if condition and (lone := _LONE_EXPRESSION.fullmatch(text)):
        text = lone[1].strip()
    try:
        reads = (_compile_expression if condition else _compile_template)(text)[1]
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


def _parse_data(node: YamlNode) -> Any:
    if isinstance(node.value, dict):
        return {key: _parse_data(each) for key, each in node.value.items()}
    if isinstance(node.value, list):
        return [_parse_data(each) for each in node.value]
    value = DATA.read(node)
    return _parse(value, node) if isinstance(value, str) else value


TEMPLATE = TEXT.then(_parse)
CONDITION = TRIMMED.then(functools.partial(_parse, condition=True))
TEMPLATED_DATA: Parser[Any] = Parser(_parse_data, {})

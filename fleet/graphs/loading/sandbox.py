"""The Jinja sandbox in which a graph's templates run. It is imported only when one is used."""

import json
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from fleet.prompts import delimit, excerpt
from fleet.prompts.ranking import closest, sentences

# Not a name that a template can write.
SHOW = "(show)"


class Unwritten(jinja2.ChainableUndefined):
    """It is empty and equals nothing, and it is 0 in a sum or beside `<` and `>`."""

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


class TemplateSandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A key comes before a method, so that `report.items` is the data."""
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def unsafe_undefined(self, obj: Any, attribute: str) -> jinja2.Undefined:
        raise jinja2.exceptions.SecurityError(f'a template may not use "{attribute}"')


@jinja2.pass_context
def _show(context: jinja2.runtime.Context, value: Any) -> Any:
    return context[SHOW](value)


def variables(tree: nodes.Template) -> frozenset[str]:
    return frozenset(meta.find_undeclared_variables(tree))


SANDBOX = TemplateSandbox(undefined=Unwritten, finalize=_show, trim_blocks=True, optimized=False)
SANDBOX.globals = {"range": SANDBOX.globals["range"]}
SANDBOX.filters.update(closest=closest, sentences=sentences)
# Jinja's own `tojson` escapes for HTML.
SANDBOX.filters.update(
    data=delimit, excerpt=excerpt, tojson=lambda value: json.dumps(value, ensure_ascii=False, default=str)
)

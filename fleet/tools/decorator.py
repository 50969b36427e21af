"""The `@tool` decorator."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args, overload

from fleet.types.agent import Effect

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, effect: Effect = "external", network: bool = False) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, effect: Effect = "external", network: bool = False
) -> F | Callable[[F], F]:
    """Make a typed function with a docstring into a tool. It can still be called as it was.

    `effect` is "read", "write" (the workspace) or "external" (it posts, pushes or spends, and so waits for a
    person). `network` says that its result comes from outside, so that evals record and replay it.
    """
    if effect not in get_args(Effect):
        raise ValueError(f'effect must be "read", "write" or "external", not {effect!r}')
    if function is not None and not callable(function):
        raise TypeError(f"name the option: @tool(effect={function!r})")

    # Nothing is stored: the options are read from the source, so that `fleet audit` runs none of it.
    return (lambda function: function) if function is None else function

"""Converting typed values to plain JSON data and back, with pydantic."""

import functools
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from fleet.types.errors import FleetError

T = TypeVar("T")


class StoredValueError(FleetError, ValueError):
    """A stored value does not fit its type. A caller that can do without the value catches `ValueError`."""


def dump(value_type: Any, value: object) -> Any:
    """Return the value as data that `json.dumps` can write."""
    return _adapter(value_type).dump_python(value)


def load(value_type: type[T], data: Any) -> T:
    """Validate stored data and return it as a `value_type`, or raise `StoredValueError`."""
    try:
        value: T = _adapter(cast(Any, value_type)).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, (error.title, *first['loc'])))}: {first['msg']}"
        raise StoredValueError(
            f"What this run stored is damaged, or needs a newer Fleet ({fault}).\n"
            "Upgrade Fleet, or start the goal again."
        ) from None
    return value


@functools.cache
def _adapter(value_type: Any) -> TypeAdapter[Any]:
    """Adapters are slow to build, so each is built when it is first used."""
    return TypeAdapter(value_type)

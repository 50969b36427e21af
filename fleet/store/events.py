"""The events that a run emits as it goes. The progress display and JSON Lines output both read them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in a run. `part` is empty if it concerns the whole run. `data` is JSON."""

    kind: str
    part: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    at: float = field(default_factory=time.time)


EventHandler = Callable[[Event], None]

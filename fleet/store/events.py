"""What a run tells whoever is watching. Progress lines and JSON Lines both read these."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    """`part` is empty for what concerns the whole run. `data` is plain JSON."""

    kind: str
    part: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    at: float = field(default_factory=time.time)


EventHandler = Callable[[Event], None]

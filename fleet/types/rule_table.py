"""The rule table: for each fact about a graph, the shape that it calls for and the edge that it refuses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

# The name under which the scale gate asks, and which `--approve` takes.
SCALE = "scale"


class Fact(StrEnum):
    """What code can find out about a graph."""

    TRANSCRIPT = "verifier_reads_transcript"
    PILE = "pile_over_window"
    SHARED_FILE = "writers_share_file"
    UNSEEN_CYCLE = "cycle_gathers_findings"
    LOW_SPEEDUP = "speedup_too_low"
    NO_SCHEMA = "fan_out_lacks_schema"
    ALL_REAL = "edges_nearly_all_real"
    UNPROVEN = "fan_out_unproven"


@dataclass(frozen=True, slots=True)
class RuleRow:
    """`shape` is the remedy. A row with no `refused_edge` only advises."""

    fact: Fact
    shape: str
    refused_edge: str | None = None
    threshold: float = 0

    def says(self, finding: str) -> str:
        return f"{f'{self.refused_edge}: ' if self.refused_edge else ''}{finding}; {self.shape}"


@dataclass(frozen=True, slots=True)
class RuleTable:
    """`hash` is of the rows, however the file was saved. `file` is the home's own table, if it has one."""

    rows: Mapping[Fact, RuleRow] = field(default_factory=dict)
    hash: str = ""
    file: str | None = None

    def __getitem__(self, fact: Fact) -> RuleRow:
        return self.rows[fact]


def speedup(parallel_fraction: float, width: int) -> float:
    """Amdahl's ceiling: how many times faster the work can be with `width` items at a time."""
    return 1 / ((1 - parallel_fraction) + parallel_fraction / width)

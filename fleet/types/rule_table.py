"""The rule table, which says for each fact about a graph or a plan whether it is refused, and what to do.

`config/rule_table.py` reads it, and `graphs/rules.py` finds the facts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

# The name under which the scale gate asks, and which `--approve` takes.
SCALE = "scale"


class Fact(StrEnum):
    """Something that code can find out about a graph. Each has one row in the table."""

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
    """One rule. `shape` is the remedy and `refused_edge` the words of the refusal, if it refuses."""

    fact: Fact
    shape: str
    refused_edge: str | None = None
    threshold: float = 0

    def message(self, finding: str) -> str:
        """Return the refusal, what was found and the remedy as one sentence."""
        return f"{f'{self.refused_edge}: ' if self.refused_edge else ''}{finding}; {self.shape}"


@dataclass(frozen=True, slots=True)
class RuleTable:
    """All the rules in force.

    `hash` covers the rows, however the file was saved. `file` is the home's own table, if it has one.
    """

    rows: Mapping[Fact, RuleRow] = field(default_factory=dict)
    hash: str = ""
    file: str | None = None

    def __getitem__(self, fact: Fact) -> RuleRow:
        return self.rows[fact]

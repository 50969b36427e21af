"""Dividing an agent's cases into training, selection and held-out cases."""

import hashlib
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fleet.config.cases import Case
from fleet.evals.promote import PARKED_PREFIX
from fleet.parsing.names import fold

Side = Literal["training", "selection", "held_out"]

# Half are held out, because the paired test needs them more than the search does.
SHARES: dict[Side, float] = {"held_out": 0.5, "selection": 0.25, "training": 0.25}
FEWEST: dict[Side, int] = {"held_out": 10, "selection": 3, "training": 3}


@dataclass(frozen=True, slots=True)
class Split:
    """An agent's cases by side. `repeats` are on no side, because another case has the same task."""

    training: tuple[Case, ...]
    selection: tuple[Case, ...]
    held_out: tuple[Case, ...]
    repeats: tuple[Case, ...] = ()

    @property
    def more_needed(self) -> int:
        """About how many more cases it takes for every side to have enough. 0 if they all do."""
        return max(
            math.ceil(max(0, fewest - len(getattr(self, side))) / SHARES[side])
            for side, fewest in FEWEST.items()
        )


def side_of(name: str) -> Side:
    """Return a case's side, which depends on its name alone. Users rely on that, so this cannot change."""
    if name.startswith(PARKED_PREFIX):
        return "training"
    sides: tuple[Side, ...] = "training", "selection", "held_out", "held_out"
    return sides[_hash(name)[0] % len(sides)]


def measurable(cases: Iterable[Case]) -> list[Case]:
    """Return the cases whose result can depend on the instructions."""
    return [case for case in cases if not case.skip and case.script is None]


def split_cases(cases: Iterable[Case]) -> Split:
    """Split the cases. Each side is in an order that is as good as random, with parked items first.

    Of several cases with one task, only one is used, and a held-out one comes first. Otherwise a copy of a
    held-out task could reach the proposer, or one lucky answer could count several times.
    """
    ordered = sorted(cases, key=lambda case: (not case.name.startswith(PARKED_PREFIX), _hash(case.name)[1:]))
    by_side: dict[Side, list[Case]] = {side: [] for side in SHARES}
    for case in ordered:
        by_side[side_of(case.name)].append(case)
    first: dict[str, Case] = {}
    repeats = [c for side in by_side.values() for c in side if first.setdefault(_task(c), c) is not c]
    # A parked item brings its run's files, which do not make it another task than a case that needs none.
    unseen = {_words(case) for case in (*by_side["held_out"], *by_side["selection"]) if not case.files}
    parked = (case for case in by_side["training"] if case.name.startswith(PARKED_PREFIX))
    repeats += [case for case in parked if _words(case) in unseen and case not in repeats]
    left_out = {case.name for case in repeats}
    sides = {side: tuple(c for c in each if c.name not in left_out) for side, each in by_side.items()}
    return Split(sides["training"], sides["selection"], sides["held_out"], tuple(repeats))


def _hash(name: str) -> bytes:
    return hashlib.sha256(fold(name).encode(errors="replace")).digest()


def _task(case: Case) -> str:
    """Return all that the agent is given in a case."""
    return repr((_words(case), case.files, case.checkout, case.vars, case.stubs))


def _words(case: Case) -> tuple[str, ...]:
    """Return a case's input, ignoring its letter case and spacing."""
    return tuple(unicodedata.normalize("NFC", case.input).casefold().split())

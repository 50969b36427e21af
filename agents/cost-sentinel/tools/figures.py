"""Totals, spikes and a forecast, in exact decimals. Each currency stands alone."""

import calendar
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from typing import TypeVar

K = TypeVar("K")

SPIKE_FACTOR = 3
BASELINE_DAYS = 14
FEWEST_DAYS = 3
MOST_LISTED = 5


@dataclass(frozen=True)
class Charge:
    """`amount` is None when the cost is not known. `origin` is the line or run that it comes from."""

    day: date
    amount: Decimal | None
    currency: str
    item: str
    origin: str


def report(charges: list[Charge]) -> Iterator[str]:
    unknown = list(dict.fromkeys(charge.origin for charge in charges if charge.amount is None))
    known = [charge for charge in charges if charge.amount is not None]
    currencies = sorted({charge.currency for charge in known})
    for currency in currencies:
        own = [charge for charge in known if charge.currency == currency]
        yield from _section(own, currency or "(currency not stated)", "at least " if unknown else "")
    if currencies[1:]:
        yield "The currencies differ, so there is no overall total."
    if unknown:
        more = f" and {len(unknown) - MOST_LISTED} more" if unknown[MOST_LISTED:] else ""
        yield f"Cost unknown, and not counted: {', '.join(unknown[:MOST_LISTED])}{more}."


def _section(charges: list[Charge], unit: str, bound: str) -> Iterator[str]:
    daily = dict(sorted(_sums((charge.day, charge.amount) for charge in charges).items()))
    yield f"Total: {bound}{_exact(sum(daily.values(), Decimal()))} {unit}, from {min(daily)} to {max(daily)}."
    if items := _largest(charges):
        shares = ", ".join(f"{item} {_exact(amount)}" for item, amount in items[:MOST_LISTED])
        yield f"Largest items: {shares}."
    spikes = sorted(_spikes(daily), key=lambda spike: -daily[spike[0]])
    for day, usual in sorted(spikes[:MOST_LISTED]):
        top = _largest([charge for charge in charges if charge.day == day])
        cause = f" Its largest item is {top[0][0]}." if top else ""
        yield f"Spike on {day}: {_exact(daily[day])} {unit}, against a usual {_exact(usual)}.{cause}"
    if spikes[MOST_LISTED:]:
        yield f"Smaller spikes not listed: {len(spikes) - MOST_LISTED}."
    if not spikes:
        yield "No spikes." if len(daily) > FEWEST_DAYS else "Too few days to look for spikes."
    yield _forecast(daily, unit, bound)


def _spikes(daily: Mapping[date, Decimal]) -> Iterator[tuple[date, Decimal]]:
    """Each day that cost several times the median of the days with spending before it, and that median."""
    before: list[Decimal] = []
    for day, amount in daily.items():
        if len(before) >= FEWEST_DAYS:
            usual = statistics.median(before[-BASELINE_DAYS:])
            if amount >= SPIKE_FACTOR * usual:
                yield day, usual
        if amount > 0:
            before.append(amount)


def _forecast(daily: Mapping[date, Decimal], unit: str, bound: str) -> str:
    last = max(daily)
    first = max(min(daily), last.replace(day=1))
    covered = (last - first).days + 1
    if covered < FEWEST_DAYS:
        return "Too few days of the last month for a forecast."
    end = last.replace(day=calendar.monthrange(last.year, last.month)[1])
    spent = sum((amount for day, amount in daily.items() if day >= first), Decimal())
    estimate = (spent * ((end - first).days + 1) / covered).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return f"Forecast for {first} to {end}: {bound}{estimate} {unit}, from {_exact(spent)} in {covered} days."


def _largest(charges: list[Charge]) -> list[tuple[str, Decimal]]:
    sums = _sums((charge.item[:80], charge.amount) for charge in charges if charge.item)
    return sorted(sums.items(), key=lambda pair: (-pair[1], pair[0]))


def _sums(pairs: Iterable[tuple[K, Decimal | None]]) -> dict[K, Decimal]:
    sums: dict[K, Decimal] = defaultdict(Decimal)
    for key, amount in pairs:
        sums[key] += amount or 0
    return sums


def _exact(amount: Decimal) -> str:
    """Every digit, and at least two decimals."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"

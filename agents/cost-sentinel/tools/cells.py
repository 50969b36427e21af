"""The ways in which a cell can be read as an amount or a day. The whole column then picks one."""

import contextlib
import functools
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import TypeVar

from fleet import ToolError

T = TypeVar("T")

SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR", "US$": "USD", "CA$": "CAD", "A$": "AUD", "R$": "BRL"}
CODES = """AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN NOK NZD
PHP PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"""
CURRENCY = re.compile(rf"(?<![a-z])(?:{'|'.join(CODES.split())})(?![a-z])|(?:US|CA|A|R)?\$|[€£¥₹₩]", re.I)

_MONTHS = "january february march april may june july august september october november december"
_TIME = re.compile(
    r"(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? *(?:[AP]M)? *(?:Z|UTC|GMT|[+-][\d:]{2,5})?$", re.I
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +", re.I)


def currency_in(*texts: str) -> set[str]:
    """A bare `$` or `¥` is the sign of several currencies, so it gives way to the code of one of them."""
    found = {SIGNS.get(each.upper(), each.upper()) for text in texts for each in CURRENCY.findall(text)}
    dollars = {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP", "BRL"}
    shared = {"$": dollars, "¥": {"JPY", "CNY"}, "₩": {"KRW"}}
    return {each for each in found if not shared.get(each, set()) & found}


def amounts(cell: str) -> dict[str, Decimal]:
    """The amount under each decimal mark with which the cell makes sense."""
    bare = CURRENCY.sub("|", cell).replace("−", "-").replace("’", "'")
    shape = re.fullmatch(r"([-+(| ]*)([\d.,][\d.,' ]{0,39}?)([eE][-+]?\d\d?)?([-)| ]*)", bare)
    signs = re.sub(r"[| ]", "", f"{shape[1]}n{shape[4]}") if shape else ""
    if not shape or signs not in ("n", "+n", "-n", "n-", "(n)"):
        return {}
    readings = {}
    for mark, other in ".,", ",.":
        whole, _, fraction = shape[2].partition(mark)
        grouped = rf"[1-9]\d{{0,2}}([{other}' ])(?:\d{{3}}\1)*\d{{3}}|[1-9]\d?(?:,\d\d)+,\d{{3}}"
        if re.fullmatch(rf"\d*|{grouped}", whole) and re.fullmatch(r"\d*", fraction) and whole + fraction:
            amount = Decimal(f"{re.sub('[^0-9]', '', whole) or 0}.{fraction}{shape[3] or ''}")
            readings[mark] = amount if signs in ("n", "+n") else amount.copy_negate()
    return readings if cell.isascii() or not re.search(r"(?![0-9])\d", cell) else {}


@functools.lru_cache(maxsize=4096)
def days(cell: str) -> Mapping[str, date]:
    """The day, as written, under each order with which the cell makes sense."""
    orders = ("dmy", "mdy", "ymd")
    if re.fullmatch(r"1\d{9}", cell):
        return dict.fromkeys(orders, datetime.fromtimestamp(int(cell), UTC).date())
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", _WEEKDAY.sub("", _TIME.sub("", cell)))
    compact = re.fullmatch(r"(20\d\d)(\d\d)(\d\d)", text)
    pieces = list(compact.groups()) if compact else re.split(r"[-/., ]+", text.rstrip(".").lower())
    readings = {}
    for order in orders:
        with contextlib.suppress(ValueError, OverflowError):
            readings[order] = _day(**dict(zip(order, pieces, strict=True)))
    if len(pieces[0]) == 4 or any(piece.isalpha() for piece in pieces):
        # A leading year, or a month's name, reads the same in every country.
        return dict.fromkeys(orders, next(iter(readings.values()))) if readings else {}
    return readings


def _day(y: str, m: str, d: str) -> date:
    named = [at for at, name in enumerate(_MONTHS.split(), 1) if len(m) >= 3 and name.startswith(m)]
    if not re.fullmatch(r"(?:19|20)?\d\d", y):
        raise ValueError(y)
    return date(int(y) + (2000 if len(y) == 2 else 0), named[0] if named else int(m), int(d))


def settle(column: Mapping[str, Mapping[str, T]], setting: str, chosen: object) -> dict[str, T]:
    """The one reading that fits every cell. `column` gives each cell's readings, by its description."""
    ways = {str(chosen).lower()} if chosen else {way for readings in column.values() for way in readings}
    for cell, readings in column.items():
        if not readings:
            raise ToolError(f"{cell} cannot be read. Correct it in the file.")
        ways &= readings.keys()
        if not ways:
            rule = f"vars.{setting}, which is {chosen}" if chosen else "the rows above it"
            raise ToolError(f"{cell} is not written like {rule}. Use one form for the whole column.")
    for cell, readings in column.items():
        if len({readings[way] for way in ways}) > 1:
            choices = " or ".join(f'"{way}" for {readings[way]}' for way in sorted(ways))
            raise ToolError(f"{cell} is ambiguous. Set vars.{setting} in fleet.yaml to {choices}.")
    return {cell: readings[min(ways)] for cell, readings in column.items()}

"""Reading a usage export as spreadsheets save it. What could be misread is refused."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from cells import CURRENCY, amounts, currency_in, days, settle
from figures import Charge

from fleet import ToolError

HEADER_WITHIN = 30

# For each role, the first group of names that a header has wins.
_NAMES = {
    "date": [
        "date day datum fecha usagedate usagestartdate chargeperiodstart",
        "timestamp starttime createdat",
    ],
    "cost": [
        "cost costs amount amountvalue spend charge totalcost billedcost unblendedcost costinbillingcurrency "
        "kosten betrag montant importe",
        "total",
    ],
    "item": ["service servicename servicedescription", "model", "product productname", "item", "project"],
    "currency": ["currency currencycode billingcurrency amountcurrency währung devise moneda"],
}
_TOTAL = re.compile(r"\b(?:grand |sub-? ?)?(?:totals?|sum|summe|gesamt\w*)\b", re.IGNORECASE)
# Full-width forms become ASCII, and invisible marks go. NFKC would also read 10² as 102.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(
    [0xFEFF, 0x200B, 0x200E, 0x200F]
)
_UNKNOWN = {"", "-", "–", "—", "?", "n/a", "#n/a", "na", "nan", "null", "none", "unknown"}


@dataclass(frozen=True)
class Row:
    line: int
    date: str
    cost: str
    item: str = ""
    currency: str = ""

    def cell(self, role: str) -> str:
        return f'line {self.line}: the {role} "{getattr(self, role)[:60]}"'


def read_export(text: str, settings: Mapping[str, Any]) -> tuple[list[Charge], list[str]]:
    """The charges, and a remark on each kind of row that was left out."""
    header, columns, records = _table(text, settings.get("cost_columns") or {})
    rows, totals, asides = _sort(header, columns, records)
    if not rows:
        raise ToolError("it has a header and no rows of usage.")
    when = settle(
        {row.cell("date"): days(row.date) for row in rows}, "date_order", settings.get("date_order")
    )
    priced = {row.cell("cost"): amounts(row.cost) for row in rows if row.cost.lower() not in _UNKNOWN}
    cost = settle(priced, "decimal_mark", settings.get("decimal_mark"))
    charges = [
        Charge(
            when[row.cell("date")],
            cost.get(row.cell("cost")),
            _currency(row, header[columns["cost"]]),
            row.item,
            f"line {row.line}",
        )
        for row in rows
    ]
    noted = {
        "Left out as totals": [row.line for row in totals],
        "Left out as remarks": asides,
        "Counted, though named like a total": [row.line for row in rows if _TOTAL.search(row.item)],
    }
    remarks = [f"{what}: line {', '.join(map(str, at[:10]))}." for what, at in noted.items() if at]
    if len(totals) == 1 and sum(cost.values(), Decimal()) not in amounts(totals[0].cost).values():
        remarks.append(f"The file's own total, {totals[0].cost}, is not the sum of its rows.")
    return charges, remarks


def _table(
    text: str, named: Mapping[str, str]
) -> tuple[list[str], dict[str, int], list[tuple[int, list[str]]]]:
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    for delimiter in declared[1] if declared else ",;\t|":
        for at, line in enumerate(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]):
            header = [_clean(cell) for cell in next(csv.reader([line[:50_000]], delimiter=delimiter), [])]
            if columns := _columns(header, named):
                return header, columns, list(_records(text, delimiter, at + 1))
    raise ToolError(
        "no header names both a date and a cost. Name the columns in fleet.yaml, "
        "as in vars: {cost_columns: {date: Period, cost: Net}}."
    )


def _records(text: str, delimiter: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(re.sub(r'" +$', '"', text, flags=re.MULTILINE)).readlines()[skip:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for record in reader:
            yield skip + reader.line_num, [_clean(cell) for cell in record]
    except csv.Error as error:
        raise ToolError(f"line {skip + reader.line_num}: {error}. Check its quotation marks.") from error


def _clean(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", cell).translate(_PLAIN).split())
    as_text = re.fullmatch(r'="(.*)"|\'([^\']*)', text)  # How a spreadsheet is told not to convert a value.
    return (as_text[1] or as_text[2] or "") if as_text else text


def _columns(header: list[str], named: Mapping[str, str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", CURRENCY.sub("", cell.split("lineItem/")[-1])).lower() for cell in header]
    found = {}
    for role, groups in _NAMES.items():
        choices = [[at for at, name in enumerate(plain) if name in group.split()] for group in groups]
        if role in named:
            choices = [[at for at, cell in enumerate(header) if cell.lower() == str(named[role]).lower()]]
        found[role] = next(filter(None, choices), [])
    if not found["date"] or not found["cost"]:
        return {}
    for role, places in found.items():
        if role in named and not places:
            raise ToolError(f'it has no column "{named[role]}". Correct vars.cost_columns.{role}.')
        if places[1:] and role != "item":
            names = " or ".join(f'"{header[at]}"' for at in places)
            raise ToolError(f"the {role} could be {names}. Set vars.cost_columns.{role} in fleet.yaml.")
    return {role: places[0] for role, places in found.items() if places}


def _sort(
    header: list[str], columns: Mapping[str, int], records: list[tuple[int, list[str]]]
) -> tuple[list[Row], list[Row], list[int]]:
    """The rows of usage, the rows of totals, and the lines of prose."""
    rows, totals, asides = [], [], []
    for line, cells in records:
        if not any(cells) or cells == header:
            continue
        row = Row(line, **{role: "".join(cells[at : at + 1]) for role, at in columns.items()})
        if not days(row.date) and not any(map(amounts, cells)) and (not row.cost or not any(cells[1:])):
            asides.append(line)
        elif _overflows(header, cells, columns["cost"]):
            raise ToolError(
                f"line {line} has more cells than the header. Quote values that hold a delimiter."
            )
        elif _TOTAL.fullmatch(row.item.rstrip(":")) or (not days(row.date) and any(map(_TOTAL.match, cells))):
            totals.append(row)
        elif row.cost and not days(row.date) and not re.search(r"\d", row.date + row.cost):
            raise ToolError(f"{row.cell('cost')} looks like a unit or a second header. Keep one header row.")
        else:
            rows.append(row)
    return rows, totals, asides


def _overflows(header: list[str], cells: list[str], cost: int) -> bool:
    """Empty cells at the end are harmless, unless they were pushed there by an amount split in two."""
    width = max(at for at, name in enumerate(header) if name) + 1
    spare = len(cells) > len(header) or (len(cells) > width and cost == width - 1)
    return any(cells[len(header) :]) or (spare and "".join(cells[cost + 1 : cost + 2])[:1].isdigit())


def _currency(row: Row, heading: str) -> str:
    found = currency_in(row.cost, row.currency, heading)
    if re.search(r"\d", row.currency):
        raise ToolError(f"{row.cell('currency')} is not a currency. Check that row's delimiters.")
    if row.currency and not CURRENCY.search(row.currency):
        found.add(row.currency.upper())
    if len(found) > 1:
        raise ToolError(f"{row.cell('cost')} is marked as both {' and '.join(sorted(found))}. Correct it.")
    return "".join(found)

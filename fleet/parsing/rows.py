"""Reading the rows of a data file, CSV or JSON Lines, each with the line on which it starts."""

import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fleet.parsing.names import fold, quote, unknown
from fleet.parsing.source import SourceFile

MAX_ROWS = 20_000
CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

_DELIMITERS = ",;\t|"
# An export may have a title or notes above its header.
_LINES_TO_HEADER = 20
_BETWEEN_VALUES = re.compile(r"[\s,]*")


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a data file. `cells` is keyed by `column_key`, and lacks the cells that the row lacks."""

    line: int
    cells: Mapping[str, Any]


def column_key(name: str) -> str:
    """Return a column's name as an identifier: `Customer query` becomes `customer_query`."""
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")


def read_rows(source: SourceFile, columns: Collection[str]) -> list[Row]:
    """Return the rows of a file that must have these columns. A row that cannot be read is left out.

    Problems are recorded on `source`. Raises `Invalid` if the file as a whole cannot be used.
    """
    read = _json_rows if source.path.suffix.lower() in JSON_SUFFIXES else _csv_rows
    rows = list(itertools.islice(read(source, set(map(column_key, columns))), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise source.error(rows[-1].line, f"the file passes the limit of {MAX_ROWS:,} rows; split it")
    if not rows:
        raise source.error(1, "the file has no rows; add some")
    return rows


def json_values(source: SourceFile) -> Iterator[tuple[int, Any]]:
    """Yield the members of a JSON list, or a series of JSON values, each with its line number."""
    text = source.read_text()
    at, end = 0, len(text)
    decoder, line, counted = json.JSONDecoder(), 1, 0
    try:
        if text.lstrip().startswith("["):
            json.loads(text)  # The walk below would not notice a list that was cut short.
            at, end = text.index("[") + 1, text.rindex("]")
        while (gap := _BETWEEN_VALUES.match(text, at)) and (start := gap.end()) < end:
            line, counted = line + text.count("\n", counted, start), start
            value, at = decoder.raw_decode(text, start)
            yield line, value
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"not valid JSON ({error.msg}, column {error.colno})") from None
    except (ValueError, RecursionError):
        raise source.error(1, "a value is too long, or nested too deeply, to read") from None


def _json_rows(source: SourceFile, wanted: set[str]) -> Iterator[Row]:
    seen: dict[str, None] = {}
    for line, value in json_values(source):
        if not isinstance(value, dict):
            raise source.error(line, 'a row must be a JSON object, such as {"text": "Hello"}')
        keys = list(map(column_key, value))
        _require_distinct(source, line, keys, wanted)
        seen |= dict.fromkeys(keys)
        yield Row(line, dict(zip(keys, value.values(), strict=True)))
    if seen and (missing := sorted(wanted - seen.keys())):
        raise source.error(1, unknown("column", missing[0], seen))


def _csv_rows(source: SourceFile, wanted: set[str]) -> Iterator[Row]:
    lines = io.StringIO(source.read_text()).readlines()
    start, delimiter, header = _find_header(source, lines, wanted)
    _require_distinct(source, start + 1, header, wanted)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells[len(header) :]):
                source.error(
                    line,
                    f"this row has {len(cells)} cells, and the header has {len(header)}; "
                    f"put double quotes around text that holds {delimiter!r}",
                )
            # Files that were joined repeat the header.
            elif any(cells) and _header(cells) != header:
                yield Row(line, dict(zip(header, cells, strict=False)))
            line = start + reader.line_num + 1
    except csv.Error as error:
        advice = 'close the quote, and write a quote inside quotes as ""'
        if "limit" in str(error):
            advice = "close the quote, or use JSON Lines for text this long"
        raise source.error(line, f"not valid CSV ({error}); {advice}") from None


def _find_header(source: SourceFile, lines: list[str], wanted: set[str]) -> tuple[int, str, list[str]]:
    """Return the index, delimiter and columns of the first line that names all the wanted columns."""
    candidates = []
    for (index, text), delimiter in itertools.product(enumerate(lines[:_LINES_TO_HEADER]), _DELIMITERS):
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            if header := _header(cells):
                candidates.append((index, delimiter, header))
    if not candidates:
        raise source.error(1, "the file has no rows; add a header that names the columns, and some rows")
    index, delimiter, header = max(
        candidates, key=lambda each: (len(wanted.intersection(each[2])), -each[0], len(each[2]))
    )
    if missing := sorted(wanted.difference(header)):
        raise source.error(index + 1, unknown("column", missing[0], list(filter(None, header))))
    return index, delimiter, header


def _header(cells: list[str]) -> list[str]:
    """Return the cells as column keys, without the empty ones that a spreadsheet leaves at the end."""
    keys = list(map(column_key, cells))
    while keys and not keys[-1]:
        keys.pop()
    return keys


def _require_distinct(source: SourceFile, line: int, keys: list[str], wanted: set[str]) -> None:
    if repeated := sorted(key for key in wanted if keys.count(key) > 1):
        raise source.error(line, f"two columns are named {quote(repeated[0])}; rename one")

"""Finding the facts in a text (numbers, versions, dates, ids, paths and URLs), for `facts_in_sources`."""

import re
from collections.abc import Iterator
from decimal import MAX_PREC, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal

_NUMBER = r"\d{1,3}(?:[,\u00a0\u202f]\d{3}(?!\d))++(?:\.\d+)?|\d++(?:\.\d+)?"
_EXTENSIONS = "cfg|csv|gd|html|ini|json|lock|md|png|py|toml|tres|tscn|txt|xml|yaml|yml"
_FACT = re.compile(
    r"(?P<url>\b[a-z]{2,10}://[^\s<>\"`*|\]\\]++)"
    # A slash alone does not make a path: "and/or", "3/4" and "$5/day" are prose.
    r"|(?<![\w./~@%)<-])(?P<path>(?:~|\.\.?)?/\w[\w./@%-]*+"
    rf"|[\w./@-]{{1,300}}\.(?:{_EXTENSIONS})\b|[\w.@-]++/[\w./@-]{{1,300}}\.[a-z]{{1,5}}\b)"
    r"|(?P<id>#\d++)\b"
    r"|(?P<date>\d{4}-\d\d-\d\d)"
    r"|(?P<version>\d++(?:\.\d++){2,}+(?:[-.]?(?:alpha|beta|rc|dev|post|a|b)\.?\d++)?"
    r"|\d++\.\d++\.?(?:rc|dev|post|a|b)\d++)"
    rf"|(?P<number>{_NUMBER})"
)
_NUMBERING = re.compile(r"^[ \t>#*]*+\(?\d{1,3}[.)]\**(?=[ \t])", re.MULTILINE)
_EXACT = Context(prec=MAX_PREC)


def facts_stated_in(output: str) -> list[tuple[str, str]]:
    """Return the kind and text of each distinct fact. The numbers of list items do not count."""
    return list(dict.fromkeys(_facts(_NUMBERING.sub("", output))))


class KnownFacts:
    """The facts that the sources and the task contain."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._facts_by_kind = {(kind, _normalized(kind, fact)) for kind, fact in _facts(text)}
        # A comma may separate two numbers, as in a row of CSV, and a version may be cut short: "2.x".
        self._numbers = {_value(each) for each in re.findall(_NUMBER, text)}
        self._numbers |= {Decimal(each) for each in re.findall(r"\d+(?:\.\d+)?", text)}
        self._numbers |= {Decimal(each) for each in re.findall(r"(?<![\d.])(\d++)\.\d++\.\d", text)}
        self._rounded: dict[int, set[Decimal]] = {}

    def supports(self, kind: str, fact: str) -> bool:
        """Return whether a fact is among the known ones. A number may be a known one, rounded."""
        if kind == "number":
            return _value(fact) in self._rounded_to(len(fact.partition(".")[2]))
        normalized = _normalized(kind, fact)
        if kind == "path":
            start = "" if normalized.startswith("/") else r"(?<![\w.-])"
            return bool(re.search(rf"{start}{re.escape(normalized)}(?![\w-]|\.\w)", self._text))
        if kind == "version" and re.fullmatch(r"\d+(\.\d+)?", normalized):
            return (kind, normalized) in self._facts_by_kind or ("number", normalized) in self._facts_by_kind
        return (kind, normalized) in self._facts_by_kind

    def _rounded_to(self, places: int) -> set[Decimal]:
        """Return the known numbers rounded to this many decimal places, both half up and half even."""
        if places not in self._rounded:
            unit = Decimal(1).scaleb(-places)
            self._rounded[places] = {
                number.quantize(unit, rounding, _EXACT)
                for number in self._numbers
                for rounding in (ROUND_HALF_UP, ROUND_HALF_EVEN)
            }
        return self._rounded[places]


def _facts(text: str) -> Iterator[tuple[str, str]]:
    for found in _FACT.finditer(text):
        yield str(found.lastgroup), found[0].rstrip(".,;:!?)'’”")


def _normalized(kind: str, fact: str) -> str:
    """Return a fact without the details that do not count: a leading `./`, a final `/` or a final `.0`."""
    if kind in ("url", "path"):
        return fact.removeprefix("./").rstrip("/")
    return re.sub(r"(?:\.0)+$", "", fact)


def _value(number: str) -> Decimal:
    return Decimal(re.sub(r"[^\d.]", "", number))

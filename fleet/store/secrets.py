"""Redaction: keeping API keys and passwords out of all that is journaled, reported or shown to a model."""

import base64
import contextlib
import dataclasses
import functools
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote

from fleet.parsing.dotenv import read_dotenv
from fleet.parsing.source import Invalid, SourceFile
from fleet.types.home import HomeConfig

T = TypeVar("T")

# A shorter value turns up in ordinary text, which its marker would corrupt.
SHORTEST = 8
MARKER = "[redacted:"
_MARKER = re.compile(r"\[redacted:([^\s\]]+)(?: line \d+)?\]")
# A line of a key of several lines, or half of a key, is redacted by itself if it is this long.
_LONG_PIECE = 16
# What stands where text was cut, by Fleet or by a program such as pytest.
_CUT_AFTER = re.compile(r"…|\.\.\.|\s?\[(…|\d)")
_CUT_BEFORE = ("…", "...", "…]", "…]\n", "left out]\n")
_SCALARS = (type(None), int, float)

_SAYS_KEY = re.compile(r"(key|token|secret|passw(or)?d|passphrase|credential)s?(?![a-z])", re.IGNORECASE)
_SAYS_SETTING = re.compile(r"(^|_)(model|tokens(?=$))$|_(path|file|dir|env)$", re.IGNORECASE)
_HINTS_AT_KEY = re.compile(r"pass|pw|pin|salt|auth|cred|priv|sign|seed|mnemonic|hook|dsn|code", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"password|postgres|changeme|disabled|not[-_]?(needed|required)|lm-studio", re.I)
_PATH = re.compile(r"(~|\.{1,2})?(/[\w. @-]+)+/?|[\w.-]+(/[\w.-]+)*\.[a-z]{2,6}")
_ORDINARY = re.compile(
    r"""[\d.:]{1,21}                                          # a number, a version or an address
      | [a-z][a-z\d.-]{,11}                                   # a word, such as production or us-east-1
      | (local|openai|anthropic|google|deepseek|openrouter|ollama):[\w./:-]+
      | ([a-z+]+://[\w.-]+|localhost)(:\d+)?(/[\w.-]{,12})*   # a URL with no room for a key
    """,
    re.VERBOSE,
)
# Such as Acme Shop, AcmeShop, shop_dev_2, Europe/Berlin or help@acme.example.
_WORD = r"(?:[^\W\d_][^\W\dA-Z_]{,13}|[A-Z]{2,8}|(?:[A-Z][a-z]{2,13}){2,4}|\d{1,2}|(?<= )\d{3,4})"
_WORDS = re.compile(rf"(?:{_WORD}[ .,:_/@&'’!<>()-]{{1,3}}(?=\w|$))*{_WORD}?")
_OTLP_HEADERS = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


class Secrets:
    """A redactor for a set of keys.

    It replaces each key, plain or in a common encoding, with a marker that names the key's variable.
    """

    def __init__(
        self, keys: Iterable[tuple[str, str]] = (), settings: Iterable[tuple[str, str]] = ()
    ) -> None:
        """`keys` and `settings` are pairs of name and value: the keys, and everything in `.env`."""
        self._keys, self._settings = tuple(keys), tuple(settings)
        self._variables: dict[str, str] = {}
        # The keys whose start or end alone is recognisable, unlike those of an address or a phrase.
        self._tokens: dict[str, str] = {}
        for name, value in self._keys:
            for form in dict.fromkeys(_encodings(value)):
                self._variables.setdefault(_unwrapped(form), name)
            if not re.search(r"\s|://", value):
                self._tokens.setdefault(value, name)
        ends = (end for token in self._tokens for end in (token[:SHORTEST], token[-SHORTEST:]))
        self._fragments = (*(form for form in self._variables if form not in self._tokens), *ends)

    def __bool__(self) -> bool:
        return bool(self._variables)

    @classmethod
    def of(cls, home: HomeConfig) -> Self:
        """Return the redactor for the keys in a home's environment, `.env` and model settings."""
        in_file = _dotenv(home)
        return cls(_keys(home, in_file), in_file.items())

    def with_keys(self, keys: Iterable[tuple[str, str]]) -> "Secrets":
        """Return a redactor for these keys too."""
        return Secrets((*self._keys, *keys), self._settings)

    @functools.cached_property
    def former(self) -> "Secrets":
        """A redactor for the values in `.env` that are not keys.

        Fleet 0.1 redacted those too, so a run that it began may hold markers for them.
        """
        names = set(self._variables.values())
        return Secrets(each for each in self._settings if each[0] not in names and _is_key(each[1]))

    def redact(self, text: str, *, by_line: bool = False) -> str:
        """Return the text with each key replaced by a marker.

        With `by_line`, a key of several lines gets a marker on each, so that lines keep their numbers.
        """
        return self.redact_with_originals(text, by_line=by_line)[0] if self._occurs_in(text) else text

    def redact_unfinished(self, text: str) -> str:
        """Redact text that is still arriving. An end that could be the start of a key is left off."""
        end = len(text)
        for form in self._variables:
            at = text.find(form[:1], max(0, len(text) - 2 * len(form)), end)
            while at >= 0 and not form.startswith(_unwrapped(text[at:])):
                at = text.find(form[:1], at + 1, end)
            end = at if at >= 0 else end
        end = next((start for start, stop, _ in self.spans(text) if start < end < stop), end)
        return self.redact(text[:end])

    def redact_with_originals(self, text: str, *, by_line: bool = False) -> tuple[str, dict[int, str]]:
        """Return the redacted text, and the text that each new marker replaced, by the marker's offset."""
        shown, originals, done = io.StringIO(), {}, 0
        for start, end, name in self.spans(text):
            shown.write(text[done:start])
            pieces = re.split(r"(\r?\n)", text[start:end]) if by_line else [text[start:end]]
            for number, (piece, line_end) in enumerate(zip(pieces[::2], [*pieces[1::2], ""], strict=True), 1):
                originals[shown.tell()] = piece
                shown.write(f"{MARKER}{name}{f' line {number}' if pieces[1:] else ''}]{line_end}")
            done = end
        return shown.getvalue() + text[done:], originals

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Return the start, end and variable of each key in the text, in order. Overlaps are merged."""
        spans: list[tuple[int, int, str]] = []
        for start, end, name in sorted(self._find(text), key=lambda span: (span[0], -span[1])):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1]), spans[-1][2]
            else:
                spans.append((start, end, name))
        return spans

    def markers_in(self, text: str) -> list[re.Match[str]]:
        """Return the markers in the text that name one of these keys."""
        return [found for found in _MARKER.finditer(text) if found[1] in self._variables.values()]

    def redact_json(self, value: T) -> T:
        """Return the value with every string redacted, including mapping keys and dataclass fields."""
        # Few values hold a key, and one search costs far less than building the value anew.
        if self._variables and self._occurs_in("".join(_strings(value))):
            return cast(T, self._redact_within(value))
        return value

    def _occurs_in(self, text: str) -> bool:
        return bool(self._variables) and any(map(_unwrapped(text).__contains__, self._fragments))

    def _redact_within(self, value: Any) -> Any:
        if isinstance(value, str):
            return redacted if (redacted := self.redact(value)) != value else value  # An enum stays one.
        if names := _field_names(value.__class__):
            return dataclasses.replace(
                value, **{name: self._redact_within(getattr(value, name)) for name in names}
            )
        if isinstance(value, Mapping):
            return {self._redact_within(key): self._redact_within(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._redact_within, value))
        return value

    def _find(self, text: str) -> Iterator[tuple[int, int, str]]:
        unwrapped = _unwrapped(text)
        for form, name in self._variables.items():
            if form in unwrapped:
                for found in re.finditer(r"[\r\n]*".join(map(re.escape, form)), text):
                    yield found.start(), found.end(), name
        for token, name in self._tokens.items():
            yield from ((start, end, name) for start, end in _partial_keys(token, text))


def _partial_keys(token: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of partial keys, in text that a command cut before it could be redacted."""
    most = max(_LONG_PIECE, len(token) // 2)
    for found in re.finditer(re.escape(token[:SHORTEST]), text):
        start = found.start()
        end = start + _common_prefix_length(token, text[start : start + len(token)])
        if end - start >= most or _CUT_AFTER.match(text, end):
            yield start, end
    for found in re.finditer(re.escape(token[-SHORTEST:]), text):
        end = found.end()
        start = end - _common_prefix_length(token[::-1], text[max(0, end - len(token)) : end][::-1])
        if end - start >= most or text.endswith(_CUT_BEFORE, 0, start):
            yield start, end


def _common_prefix_length(token: str, text: str) -> int:
    """Return the length of the prefix that the text has in common with the token."""
    return next((at for at, character in enumerate(text) if character != token[at]), len(text))


def _strings(value: Any) -> list[str]:
    """Return every string in the value that `redact_json` would redact."""
    strings, values = [], [value]
    for each in values:
        if isinstance(each, str):
            strings.append(each)
        elif isinstance(each, _SCALARS):
            continue
        elif isinstance(each, (list, tuple)):
            values += each
        elif names := _field_names(each.__class__):
            values += [getattr(each, name) for name in names]
        elif isinstance(each, Mapping):
            values += [*each, *each.values()]
    return strings


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else ()


def _unwrapped(text: str) -> str:
    """Remove line breaks. `base64` and terminals wrap long lines, so one may fall anywhere in a key."""
    return text.replace("\n", "").replace("\r", "")


def _keys(home: HomeConfig, in_file: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the name and value of everything in the home that should be treated as a key."""
    specs = [
        *home.models.values(),
        *(m for agent in home.agents.values() for m in (agent.model, *agent.models)),
    ]
    declared = {spec.api_key_env for spec in specs} | {home.search and home.search.api_key_env}
    servers = [server for agent in home.agents.values() for server in agent.servers]
    declared |= {server.token_env for server in servers} | {target.url_env for target in home.notify}
    handed = {name for server in servers for name in server.env}
    models = {word for spec in specs for word in (spec.name, str(spec))}
    for spec in specs:
        yield from _header_keys(spec.settings.get("extra_headers"))
    for name in _OTLP_HEADERS:
        values = (unquote(pair.partition("=")[2]) for pair in home.env.get(name, "").split(","))
        keys = (value.strip().rpartition(" ")[2] for value in values)  # Without a scheme, such as Bearer.
        yield from ((name, key) for key in keys if _is_key(key) and _may_be_key("header", key))
    # The file is read too, since `home.env` hides a value of its that the environment overrides.
    for name, given in [*home.env.items(), *in_file.items()]:
        if not (name in declared or name in in_file or name in handed or _SAYS_KEY.search(name)):
            continue
        value = given.strip()
        if _is_key(value) if name in declared else value not in models and _may_be_key(name, value):
            yield name, value
        for password in _URL_PASSWORD.findall(value):
            if _is_key(unquote(password)):
                yield name, unquote(password)


def keys_among(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each variable that may be a key, of those handed to a program."""
    return ((name, value.strip()) for name, value in variables.items() if _may_be_key(name, value.strip()))


def _header_keys(headers: object) -> Iterator[tuple[str, str]]:
    for name, value in headers.items() if isinstance(headers, Mapping) else ():
        key = str(value).strip().rpartition(" ")[2]  # Without a scheme, such as Bearer.
        if (_SAYS_KEY.search(name) or "auth" in name.lower()) and _is_key(key):
            yield name, key


def _is_key(value: str) -> bool:
    return len(value) >= SHORTEST and not _PLACEHOLDER.fullmatch(value)


def _may_be_key(name: str, value: str) -> bool:
    if not _is_key(value):
        return False
    if _SAYS_KEY.search(name) and not _SAYS_SETTING.search(name):
        # A key in base64 can look like a path, so only the disk can tell.
        return not (_PATH.fullmatch(value) and os.path.exists(os.path.expanduser(value)))
    if _WORDS.fullmatch(value) and not _HINTS_AT_KEY.search(name):
        return False
    listed = [value] if _HINTS_AT_KEY.search(name) else re.split(", ?", value)
    return not (
        name.upper().endswith("MODEL") or all(map(_ORDINARY.fullmatch, listed)) or _PATH.fullmatch(value)
    )


def _dotenv(home: HomeConfig) -> dict[str, str]:
    file = SourceFile(home.path / ".env", home.path, home.path, [])
    if os.path.isfile(file.path):
        # A file that cannot be read is the loader's to report, and no run starts with one.
        with contextlib.suppress(Invalid):
            return {name: str(node.value) for name, node in read_dotenv(file, home.env).items()}
    return {}


def _encodings(value: str) -> Iterator[str]:
    """Yield the ways in which a key may appear: plain, line by line, JSON-escaped, URL-quoted and base64."""
    yield value
    lines = (line.strip() for line in value.splitlines())
    yield from (line for line in lines if len(line) >= _LONG_PIECE and not re.search(r"\s|://", line))
    for escaped in json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]:
        yield from (escaped, escaped.replace("/", r"\/"))
    raw = value.encode(errors="surrogateescape")
    for quoted in quote(raw), quote(raw, safe=""), quote_plus(raw):
        yield from (quoted, re.sub("%..", lambda code: code[0].lower(), quoted))
    for encode in base64.b64encode, base64.urlsafe_b64encode:
        whole = encode(raw).decode()
        yield from (whole, whole.rstrip("="))
        # Within longer data the key starts at one of three offsets. Its neighbours alter only the edges.
        for offset, edge in enumerate((0, 2, 3)):
            yield encode(bytes(offset) + raw).decode()[edge : (offset + len(raw)) * 4 // 3]

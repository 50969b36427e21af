"""Finding the keys among what a program is given: its variables, and the files copied to its home."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleet.parsing.source import encoding_of
from fleet.store.secrets import keys_among

LARGEST_SEARCHED, LARGEST_LOGIN = 2**20, 2**15
# `name: value` or `name = value`, as in JSON, TOML, YAML, INI and .env files, or .netrc's `password value`.
_SETTING = re.compile(
    r"""(?<![\w.-])(?: (?P<name>[\w.-]{1,64})["']?[ \t]*[:=]\s{0,80} | (?P<word>password)[ \t]+ )
        (?=["']?(?:(?:Bearer|Basic|token)[ ])?(?P<value>(?<=["'])[^"'\n]{8,}(?=["'])|[^\s"',]{8,}))""",
    re.VERBOSE,
)
_NAMES_A_KEY = re.compile(r"(api[_-]?key|token|secret|pass(wd|word|phrase)?|credential|authorization)$", re.I)
# These also name ordinary settings, such as a key binding, so the value must be long or hold a digit.
_MAY_NAME_A_KEY = re.compile(r"(key|auth|access|refresh|cookie)$", re.IGNORECASE)
# A reference to a variable or a file, an address, a date or a key binding.
_NOT_A_KEY = re.compile(r"[{$<\[].*|[A-Z_]+|[~.]?/[a-z._/ -]+|\w+://.*|\d{4}-\d\d-\d\d.*|(ctrl|alt|cmd)\+.*")
_LONG_WORD = re.compile(r"[\w+/.~-]{24,}=*", re.ASCII)
_CHECKSUM = re.compile(r"sha\d+-")
_URL_PASSWORD = re.compile(r"://[^/:@\s]{0,200}:([^/\s@]{8,200})@")


def granted_keys(variables: Mapping[str, str], files: Mapping[str, Path]) -> list[tuple[str, str]]:
    """Return each key, with the name of the variable or file that holds it."""
    keys = list(keys_among(variables))
    # A variable may hold a whole file of settings.
    keys += [(name, key) for name, value in variables.items() for key in keys_in(name, value)]
    for name, file in files.items():
        with contextlib.suppress(OSError), file.open("rb") as opened:
            content = opened.read(LARGEST_SEARCHED)
            text = content.decode(encoding_of(content), errors="replace")
            keys += [(f"~/{name}", key) for key in keys_in(name, text)]
    return list(dict.fromkeys(keys))


def keys_in(name: str, text: str) -> Iterator[str]:
    """Yield the values in a file that are named like keys, or look random."""
    if re.search("key|token|secret|password", name) and re.fullmatch(r"[\w+/.~-]{12,}=*", text.strip()):
        yield text.strip()
    for found in () if name.endswith(".md") else _SETTING.finditer(text):
        setting, value = found["name"] or found["word"], found["value"]
        may_be = _MAY_NAME_A_KEY.search(setting) and (len(value) >= 16 or re.search(r"\d", value))
        if (may_be or _NAMES_A_KEY.search(setting)) and not _NOT_A_KEY.fullmatch(value):
            yield value
    yield from _URL_PASSWORD.findall(text)
    # A larger file is a log or a cache, which is full of random ids.
    if len(text) <= LARGEST_LOGIN:
        yield from filter(_looks_random, _LONG_WORD.findall(text))


def _looks_random(word: str) -> bool:
    """Whether a word has a long run that mixes both cases and digits. A hash or a model's name has none."""
    runs = () if _CHECKSUM.match(word) else re.findall(r"[A-Za-z0-9]{20,}", word)
    return any(len(re.findall(r"\d+", run)) > 1 and run not in (run.lower(), run.upper()) for run in runs)

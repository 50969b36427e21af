"""Separating Rust's inline tests from the source in the same file."""

import re

_TEST_ITEM = re.compile(r"^[ \t]*#\[(?:cfg\((?:all\()?test\b.*|(?:\w+::)*test\b.*)\]", re.MULTILINE)
# Comments and literals are matched so that the brackets in them are passed over.
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])' | [\[\](){};]""",
    re.VERBOSE | re.DOTALL,
)


def split(text: str) -> tuple[str, str]:
    """Return a Rust file's source, and its top-level items that are compiled only for tests."""
    source, tests, position = [], [], 0
    for found in _TEST_ITEM.finditer(text):
        if found.start() >= position and _depth(text, position, found.start()) == 0:
            end = _end_of_item(text, found.start())
            source.append(text[position : found.start()])
            tests.append(f"{text[found.start() : end]}\n")
            position = end
    return "".join([*source, text[position:]]), "".join(tests)


def _depth(text: str, start: int, stop: int) -> int:
    tokens = [token[0] for token in _TOKEN.finditer(text, start, stop)]
    return tokens.count("{") - tokens.count("}")


def _end_of_item(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in ("{", "(", "[")) - (token[0] in ("}", ")", "]"))
        if depth == 0 and token[0] in ("}", ";"):
            return token.end()
    return len(text)

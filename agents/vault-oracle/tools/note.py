"""Reading one Markdown note: its front matter, tags, links and passages."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import yaml

PASSAGE_CHARACTERS = 700

_FRONT = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,})[^`\n]*\n.*?(?:^[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
_CODE = re.compile(r"`[^`\n]+`")
_HEADING = re.compile(r" {0,3}#{1,6}\s+(.*)")
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#\n\\]+)[^\[\]\n]*\]\]")
_LINK = re.compile(r"\]\(<?([^():#\n>]+\.md)[>#)\s]", re.IGNORECASE)
_ATTACHMENT = re.compile(r"\.(png|jpe?g|gif|svg|webp|pdf|mp[34]|canvas)$")
TAG = re.compile(r"(?<!\S)#(?!\d+\b)([\w/-]+)")


@dataclass(frozen=True)
class Note:
    """`passages` are pairs of a heading and a text. `fault` says what could not be read."""

    aliases: set[str]
    tags: set[str]
    links: set[str]
    passages: list[tuple[str, str]]
    fault: str = ""


def key(name: str) -> str:
    """A name as links compare it: without letter case or the file's ending."""
    plain = unicodedata.normalize("NFKC", name).strip().casefold()
    return plain.removesuffix(".md").removesuffix(".markdown")


def parse(text: str) -> Note:
    front = _FRONT.match(text)
    fields, fault = _fields(front[1]) if front else ({}, "")
    body = text[front.end() :] if front else text
    prose = _CODE.sub("", _FENCE.sub("", body))
    tags = {tag for entry in _values(fields, "tags", "tag") for tag in entry.split()}
    links = _WIKI_LINK.findall(f"{front[1] if front else ''}\n{prose}")
    links += map(unquote, _LINK.findall(prose))
    return Note(
        {key(alias) for alias in _values(fields, "aliases", "alias", "title")},
        {key(tag.lstrip("#")) for tag in [*tags, *TAG.findall(prose)]},
        {link for link in map(key, links) if link and not _ATTACHMENT.search(link)},
        [*_passages(body), *_passages(front[1] if front else "")] or [("", "")],
        fault,
    )


def _fields(front: str) -> tuple[dict[str, object], str]:
    try:
        fields = yaml.load(front, yaml.BaseLoader)  # Every value stays text: `no`, `007`, `1.10`.
    except (yaml.YAMLError, RecursionError):
        return {}, "Its front matter is not valid YAML, so its aliases and tags there are not known."
    return {key(name): value for name, value in fields.items()} if isinstance(fields, dict) else {}, ""


def _values(fields: dict[str, object], *names: str) -> Iterator[str]:
    for name in names:
        value = fields.get(name, [])
        entries = value.split(",") if isinstance(value, str) and name != "title" else value
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, str) and entry.strip():
                yield entry


def _passages(body: str) -> Iterator[tuple[str, str]]:
    """Whole lines under one heading, so that a quotation from a passage stands in the note."""
    fences = [range(*fence.span()) for fence in _FENCE.finditer(body)]
    heading, text = "", ""
    for line in re.finditer(r".*\n?", body + "\n"):
        title = _HEADING.match(line[0])
        if title and any(line.start() in fence for fence in fences):
            title = None
        limit = PASSAGE_CHARACTERS if line[0].isspace() else 2 * PASSAGE_CHARACTERS
        if title or not line[0] or len(text) > limit:
            if text.strip() or heading:
                yield heading, text.strip()
            text = ""
        if title:
            heading = title[1].strip()
        else:
            text += line[0]

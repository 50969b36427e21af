"""The manual holds together: its links resolve, its index is whole, and what it says of the code is so."""

import re
import runpy
import tomllib
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def inline(page, *types):
    return [each for token in tokens(page) for each in token.children or () if each.type in types]


def anchors(page):
    """As GitHub makes them: a heading in lower case with no punctuation, and numbered when it repeats."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            words = "".join(each.content for each in heading.children)
            name = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def links(page):
    """The file and the anchor of each relative link or image."""
    for token in inline(page, "link_open", "image"):
        url = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if not (url.scheme or url.netloc):
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def broken(page):
    return [
        f"{file.name}#{anchor}".rstrip("#")
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert broken(page) == []


def test_a_missing_file_or_anchor_is_found_and_code_is_passed_over(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# An agent's `own_tools`\n## Keys\n## Keys\n```\n# Code\n[a](in-code.md)\n```\n"
        "[a](#an-agents-own_tools) [a](page.md#keys-1) [a](https://example.com/a.md) `[a](in-code.md)`\n"
        "[a](gone.md) ![a](gone.png) [a](#code) [a](page.md#keys-2)\n"
    )
    assert broken(page) == ["gone.md", "gone.png", "page.md#code", "page.md#keys-2"]


def test_every_page_is_in_the_index():
    index = DOCS / "README.md"
    listed = {index, *(file for file, _ in links(index))}
    assert [page.name for page in sorted(DOCS.rglob("*.md")) if page not in listed] == []


def test_the_command_reference_is_current():
    written = runpy.run_path(str(DOCS / "commands.py"))["page"]()
    assert (DOCS / "commands.md").read_text("utf-8") == written, "Run: python docs/commands.py"


def test_the_tour_has_the_layers_that_are_enforced():
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]
    (contract,) = (each for each in linter["contracts"] if each["type"] == "layers")
    section = (DOCS / "architecture.md").read_text("utf-8").split("## Layers")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert [" | ".join(re.findall(r"\w+", cell)) for cell in cells] == contract["layers"]


@pytest.mark.parametrize("name", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_source_files_that_a_page_names_exist(name):
    spans = (token.content for token in inline(ROOT / name, "code_inline"))
    named = [span for span in spans if re.fullmatch(r"[\w/]+/\w+\.py", span)]
    assert named
    assert [file for file in named if not any((top / file).exists() for top in (ROOT, ROOT / "fleet"))] == []

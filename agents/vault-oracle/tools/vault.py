"""Searching and reading a folder of Markdown notes."""

import re
import unicodedata

from index import UNSPACED, open_index
from note import TAG

from fleet import ToolContext, ToolError, tool

MOST_PASSAGES = 5
MOST_WORDS = 60
MOST_FAULTS = 5
SHOWN_CHARACTERS = 2000

_FILLER = """a about according an and answer any are as at be by can could did do does find for from had has
have how i if in is it its long look many md me much my note notes of often on or our please quote s say says
search should tell that the their there this to up us vault was we were what when where which who why will
with would you"""


@tool(effect="read")
def search_notes(ctx: ToolContext, question: str) -> str:
    """Find the passages of the notes that bear on a question.

    Args:
        question: A question or some words. A #tag keeps to the notes that have it.
    """
    words, tags = _words(question), TAG.findall(question)
    with open_index(ctx, _notes(ctx)) as index:
        found = index.search(words, tags, MOST_PASSAGES)
        absent = [word for word in words if not index.has(word)]
        faults = index.faults()
    remarks = [f"No note has these words: {', '.join(absent)}."] if absent else []
    remarks += [f"Not read in full: {fault}" for fault in faults[:MOST_FAULTS]]
    remarks += [f"{len(faults)} notes in all were not read in full."] if faults[MOST_FAULTS:] else []
    paths = list(dict.fromkeys(path for path, _, _ in found))
    if not found or 2 * sum(not UNSPACED.match(word) for word in absent) > len(words):
        remarks += [f"The nearest notes: {', '.join(paths)}."] if paths else []
        raise ToolError(" ".join(["The notes do not know this.", *remarks]))
    for path in paths:
        ctx.add_source(path, ctx.read(path))
    return "\n\n".join([*(_passage(*each) for each in found), *remarks])


@tool(effect="read")
def read_note(ctx: ToolContext, name: str) -> str:
    """Read one whole note, with its tags, links and backlinks.

    Args:
        name: Its path, its name as in a wiki link, or an alias.
    """
    notes = _notes(ctx)
    with open_index(ctx, notes) as index:
        paths = [name] if name in notes else index.resolve(re.split(r"[|#]", name.strip("[]! "))[0])
        if not paths:
            raise ToolError(f'No note is called "{name}". Use search_notes to find one.')
        if len(paths) > 1:
            raise ToolError(f'"{name}" can mean {" or ".join(paths)}. Give one of these paths.')
        path = paths[0]
        links = [
            index.resolve(link, path) or [f"{link} (no such note)"] for link in index.marks(path, "link")
        ]
        facts = {
            "Tags": index.marks(path, "tag"),
            "Links to": sorted({" or ".join(targets) for targets in links}),
            "Linked from": index.backlinks(path),
        }
    lines = [f"{label}: {', '.join(values) or 'none'}" for label, values in facts.items()]
    text = "\n".join([f"Note {path}", *lines, "", ctx.read(path)])
    ctx.add_source(path, text)
    return text


def _notes(ctx: ToolContext) -> list[str]:
    folder = ctx.path(str(ctx.vars.get("notes_folder", ".")))
    notes = [
        name
        for name in ctx.files()
        if name.lower().endswith((".md", ".markdown"))
        and (file := ctx.workspace / name).is_relative_to(folder)
        and not any(step.startswith(".") for step in file.relative_to(folder).parts)
        and name == name.encode(errors="replace").decode()
    ]
    if not notes:
        raise ToolError(
            "There are no Markdown notes here. Run with --workspace set to the vault, or set "
            "vars.notes_folder in fleet.yaml to a folder in the workspace that is not ignored."
        )
    return notes


def _words(question: str) -> list[str]:
    words = []
    for word in re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", question).lower()):
        pairs = [word[at : at + 2] for at in range(len(word) - 1)] if UNSPACED.search(word) else []
        words += pairs or [word]
    words = list(dict.fromkeys([word for word in words if word not in _FILLER.split()] or words))
    if not 0 < len(words) <= MOST_WORDS:
        raise ToolError(f"Search for between 1 and {MOST_WORDS} words.")
    return words


def _passage(path: str, heading: str, text: str) -> str:
    cut = "\n(The passage goes on: use read_note.)" if text[SHOWN_CHARACTERS:] else ""
    return f"From {path}{f', under {heading}' if heading else ''}:\n{text[:SHOWN_CHARACTERS]}{cut}"

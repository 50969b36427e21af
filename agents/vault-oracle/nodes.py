"""The step of graph.small.yaml that needs no model."""

import re
from typing import Any

# A passage ends at the next one, or at the tool's own remarks.
END = r"\n\(The passage goes on|\n\n(?:From .*:\n|No note has these words|Not read in full)|\Z"
PASSAGE = re.compile(rf"From (.+?)(?:, under .*)?:\n((?s:.*?))(?={END})")


def first_passage(found: dict[str, Any]) -> dict[str, str] | None:
    """The best passage in what `search_notes` gave, with the name of its note."""
    passage = None if found["failed"] else PASSAGE.search(found["result"])
    return {"note": passage[1], "text": passage[2]} if passage else None

"""The steps of graph.small.yaml that need no model."""

import re
from typing import Any


def search_for(task: str, files: str) -> dict[str, Any]:
    """The pages and files that the task names, and a search for its longest words in case it names none."""
    pages = [url.rstrip(".,;:!?)") for url in re.findall(r"https?://[^\s<>\"]+", task)]
    mentioned = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", task)}
    named = [path for path in files.splitlines() if {path, path.rpartition("/")[2]} & mentioned]
    longest = sorted(dict.fromkeys(re.findall(r"\w{3,}", task.lower())), key=len, reverse=True)[:4]
    # A word's start also finds its other forms.
    return {"named": [*pages, *named], "pattern": "(?i)" + "|".join(rf"\b{word[:6]}" for word in longest)}


def file_of(input: str) -> str:
    """The file in a line that grep found. Empty if the line is no hit."""
    hit = re.match(r"(.+?):\d+:", input)
    return hit[1] if hit else ""

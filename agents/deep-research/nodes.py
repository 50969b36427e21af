"""What deep research does in code, so that no model retypes a quotation or names a source."""

import re
from typing import Any


def credit(quotes: list[str], passages: list[dict[str, str]]) -> list[dict[str, str]]:
    """Each quotation with the files that hold it. One that none holds is left for the anchor to reject."""
    texts = [(passage["source"], _words(passage["text"])) for passage in passages]
    findings: dict[str, dict[str, str]] = {}
    for quote in quotes:
        if (words := _words(quote)).strip():
            sources = dict.fromkeys(source for source, text in texts if words in text)
            findings.setdefault(words, {"quote": " ".join(quote.split()), "source": ", ".join(sources)})
    return list(findings.values())


def report(summary: str, checked: dict[str, Any]) -> str:
    # Whatever is marked as a quotation must stand in a source, and the summary's words were not checked.
    parts = [re.sub(r'["“”„]|^[ \t]*>', "", summary, flags=re.MULTILINE).strip()]
    for finding in (each["finding"] for each in checked["kept"]):
        parts.append(f"Source: {finding['source'] or 'one of the files read'}\n> {finding['quote']}")
    if checked["rejected"] or checked["unjudged"]:
        parts.append(f"Left out: {len(checked['rejected'])} rejected, {len(checked['unjudged'])} not judged.")
    return "\n\n".join(parts)


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])

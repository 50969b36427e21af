"""Issues, as GitHub's REST API and `gh issue list --json` write them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet import ToolError

MOST_ISSUES = 2000
MOST_BYTES = 50_000_000
HOW_TO_EXPORT = "gh issue list --state all --limit 1000 --json number,title,body,labels,state > issues.json"

_NOT_SPACE = re.compile(r"\S")


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    labels: tuple[str, ...]
    is_open: bool


@dataclass(frozen=True)
class Tracker:
    """`issues` are newest first. `is_whole` is false if older ones were left unread."""

    name: str
    issues: list[Issue]
    labels: list[str]
    pull_requests: int
    is_whole: bool


def read_tracker(name: str, entries: list[Any], labels: list[str] | None, is_whole: bool = True) -> Tracker:
    """With no `labels`, the repository's are taken to be those on its issues."""
    # An issue opened while pages are read pushes another onto two of them.
    by_number = {issue.number: issue for issue in (_issue(name, each) for each in entries) if issue}
    issues = sorted(by_number.values(), key=lambda issue: -issue.number)
    if labels is None:
        labels = sorted({label for issue in issues for label in issue.labels})
    pull_requests = sum(map(_is_pull_request, entries))
    is_whole = is_whole and len(issues) <= MOST_ISSUES
    return Tracker(name, issues[:MOST_ISSUES], labels, pull_requests, is_whole)


def read_export(path: Path, name: str) -> Tracker:
    if path.stat().st_size > MOST_BYTES:
        raise ToolError(f"{name} is over {MOST_BYTES:,} bytes. Export fewer issues.")
    data = path.read_bytes()
    entries: list[Any] = []
    try:
        text, end = data.decode(json.detect_encoding(data)), 0
        # `gh api --paginate` writes one array after another, and `--slurp` an array of them.
        while start := _NOT_SPACE.search(text, end):
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            entries += _flat(value)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{name} is not valid JSON ({error}). Make it again with: {HOW_TO_EXPORT}") from error
    if not end:
        raise ToolError(f"{name} is empty. Make it again with: {HOW_TO_EXPORT}")
    return read_tracker(name, entries, None)


def _flat(value: Any) -> list[Any]:
    if isinstance(value, dict) and "items" in value:  # The search API wraps its results.
        return _flat(value["items"])
    return [entry for each in value for entry in _flat(each)] if isinstance(value, list) else [value]


def _is_pull_request(entry: Any) -> bool:
    return bool("pull_request" in entry or re.search(r"/pull/\d+$", str(entry.get("url"))))


def _issue(name: str, entry: Any) -> Issue | None:
    match entry:
        case {"number": int(number), "title": str(title), "labels": list(labels)}:
            names = (str(label.get("name") if isinstance(label, dict) else label) for label in labels)
            state = str(entry.get("state", "open")).strip().lower()
            if state not in ("open", "closed", "merged"):
                raise ToolError(f'#{number} in {name} has the state "{state}". It must be open or closed.')
            body = str(entry.get("body") or "")
            issue = Issue(number, " ".join(title.split()), body, (*names,), state == "open")
            return None if _is_pull_request(entry) else issue
    raise ToolError(
        f"An entry in {name} lacks a number, title or labels: {entry!s:.80}\nExport with: {HOW_TO_EXPORT}"
    )

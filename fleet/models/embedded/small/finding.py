"""Finding the files that a task is about, which a small model would only guess at."""

import re
from collections import defaultdict

from fleet.models.embedded.small.steps import Steps
from fleet.models.embedded.small.words import closest, files_in, stems

MOST_NAMES = 4


def named_files(steps: Steps, task: str) -> list[str]:
    """The files that the task names and that exist, in whichever folder."""
    names = files_in(task)[:MOST_NAMES]
    if "glob" not in steps.granted:
        return names
    found = []
    for name in (name.removeprefix("./") for name in names):
        listing = steps.call("glob", pattern=f"**/{name}{'' if '.' in name else '*'}").content.splitlines()
        found += sorted((path for path in listing if name in path and " files match " not in path), key=len)[
            :1
        ]
    return found


def likely_files(steps: Steps, task: str) -> list[str]:
    """The files that hold the task's words, those with most of them first."""
    if "grep" not in steps.granted or not (words := sorted(stems(task))):
        return []
    hits = steps.call("grep", pattern=f"(?i){'|'.join(words)}").content
    lines: dict[str, str] = defaultdict(str)
    for path, line in re.findall(r"^(.+?):\d+:(.*)$", hits, re.MULTILINE):
        lines[path] += f"\n{line}"
    return [text.partition("\n")[0] for text in closest(task, (path + text for path, text in lines.items()))]

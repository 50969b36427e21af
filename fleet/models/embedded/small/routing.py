"""Who takes a task. Code shortlists by shared words, since the model loses its way in a long list."""

import re
from collections.abc import Mapping

from fleet.models.embedded.client import Client, one_of
from fleet.models.embedded.small.words import files_in, stems, turns, urls_in

NOBODY = "nobody"
MOST_SHOWN = 3
CONVINCING_WORDS = 2

# What the form of a task says of it, in the words that a description would use.
_IMPLIED = {
    "question": r"\?|^(?:please )?(?:who|what|when|where|which|why|how|explain|look up|find out|tell me)\b",
    "write draft": r"^(?:please |then )*(?:announce|compose|describe|draft|proofread|rewrite|shorten|"
    r"summari[sz]e|translate|write)\b",
    "change code": r"^(?:please |then )*(?:debug|fix|implement|mend|refactor|rename|repair)\b",
    "code": r"\w\.(?:py|[jt]sx?|go|rs|java|rb|c|cpp|sh)\b|\w\(\)|[a-z]_[a-z]|\b(?:function|method|module)\b",
    "fix bug": r"\bcrash|\bexception\b|\btraceback\b|[a-z]error\b",
}


async def route(client: Client, task: str, agents: Mapping[str, str]) -> str | None:
    jobs = {name: description.split(". ")[0].rstrip(".\n") for name, description in agents.items()}
    wanted = _wanted(task)
    shared = {name: len(wanted & stems(f"{name} {job}")) for name, job in jobs.items()}
    most = max(shared.values(), default=0)
    near = sorted((name for name in jobs if 2 * shared[name] > most), key=lambda name: -shared[name])
    if len(near) == 1 and most >= CONVINCING_WORDS:
        return near[0]
    shown = {name: jobs[name] for name in (jobs if len(jobs) <= MOST_SHOWN else near[:MOST_SHOWN])}
    # The model wants an expert on a question's subject, and would pass over an agent that takes any question.
    is_taken = stems("question") <= wanted & stems(" ".join(shown.values()))
    return await _choose(client, task, shown, [] if is_taken else [NOBODY]) if shown else None


def _wanted(task: str) -> set[str]:
    """The words of the request. File names and the facts after a colon tell only its subject."""
    implied = [words for words, form in _IMPLIED.items() if re.search(form, task, re.IGNORECASE)]
    for url in urls_in(task):
        task = task.replace(url, "web")
    for name in files_in(task):
        task = task.replace(name, f"file {name.partition('.')[2]}")
    head = task.partition(": ")[0]
    return stems(" ".join([head if len(head.split()) > 2 else task, *implied]))


async def _choose(client: Client, task: str, jobs: Mapping[str, str], others: list[str]) -> str | None:
    # Asked for a name alone, the model gives the first on the list. It must first say what the task needs.
    grammar = rf'root ::= "It needs someone who " [^:\n]{{3,60}} ": " {one_of([*jobs, *others])}'
    reply = await client.write(turns("route", task=task, jobs=jobs, nobody=NOBODY), 150, grammar=grammar)
    name = reply.text.partition(": ")[2]
    return name if name in jobs else None

"""Grading by one yes-or-no question a criterion, scored from the probability of yes."""

import bisect
import json
import re
from dataclasses import asdict

from fleet.contracts.messages import Grading, Reply
from fleet.contracts.verdict import LOWEST_PASSING_SCORE, Score
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.splitting import left_out
from fleet.models.embedded.small.words import turns

# The probabilities at which the scores 1 to 5 start. They are high because the model leans to yes.
SCORE_FROM = (0.3, 0.5, 0.75, 0.88, 0.93)
PLAN_SCORE_FROM = (0.3, 0.5, 0.7, 0.8, 0.9)
SHOWN_CHARACTERS = 3000

_CHANGED_LINE = re.compile(r"^(?!\+\+\+ |--- )[-+].*", re.MULTILINE)


async def grade(client: Client, job: Grading) -> Reply:
    scores = []
    for name, criterion in job.criteria.items():
        odds = await client.odds(_question(job, criterion))
        why = f"A small model's probability of yes was {odds:.0%}, when asked if this holds: {criterion}"
        scores.append(Score(name, why, bisect.bisect(PLAN_SCORE_FROM if job.of_plan else SCORE_FROM, odds)))
    return Reply(json.dumps({"criteria": list(map(asdict, scores)), "summary": _summary(job, scores)}))


def _question(job: Grading, criterion: str) -> list[str]:
    if job.of_plan:
        # The model cannot see what a list lacks, so code finds that for it.
        return turns("grade_plan", missing=_missing(job), tasks=_tasks(job), criterion=criterion)
    diff = "\n".join(_CHANGED_LINE.findall(job.evidence.diff))
    return turns("grade", job=job, diff=diff, criterion=criterion, room=SHOWN_CHARACTERS)


def _tasks(job: Grading) -> list[str]:
    return [part["task"] for part in json.loads(job.output)["parts"]]


def _missing(job: Grading) -> list[str]:
    return left_out(job.task.text, _tasks(job))


def _summary(job: Grading, scores: list[Score]) -> str:
    said = [f"Scored from yes-or-no probabilities: {', '.join(f'{s.name} {s.score}' for s in scores)}."]
    said += [f"In doubt: {job.criteria[s.name]}" for s in scores if s.score < LOWEST_PASSING_SCORE]
    if job.of_plan:
        said += [f"Left out: {task}" for task in _missing(job)]
    elif max(len(job.output), len(job.evidence.diff)) > SHOWN_CHARACTERS:
        said.append("The grader saw only the start and the end of the work.")
    return " ".join(said)

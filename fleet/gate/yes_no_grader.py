"""The grader for a small model: one yes-or-no question for each criterion, scored by the probability of yes.

A small model cannot write a reasoned score, but its probability of yes does rank good work above bad.
"""

import bisect
import json
import re
from collections.abc import Mapping, Sequence

from fleet.loop.converse import Choices, Query, converse
from fleet.loop.scope import Scope
from fleet.prompts import render
from fleet.store import keys
from fleet.types.agent import Agent, Rubric
from fleet.types.checks import CheckResult
from fleet.types.errors import InvalidReply
from fleet.types.messages import GradingRequest
from fleet.types.verdict import LOWEST_PASSING_SCORE, PASS_MARK, Score, Verdict

# The probabilities at which the scores 1 to 5 start. docs/benchmarks.md says how they were chosen.
# The model is far less sure of a change to files than of a text, so each has its own scale.
TEXT_SCORE_FROM = (0.3, 0.6, 0.8, 0.92, 0.95)
CHANGE_SCORE_FROM = (0.2, 0.35, 0.55, 0.75, 0.9)
# It is less sure still of a plan. docs/benchmarks.md says what this scale rests on.
PLAN_SCORE_FROM = (0.1, 0.18, 0.25, 0.33, 0.6)
SHOWN_CHARACTERS = 3000

_WORD = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)


async def grade_by_yes_or_no(
    grader: Agent, rubric: Rubric, job: GradingRequest, checks: Sequence[CheckResult], scope: Scope
) -> Verdict:
    """Ask about each criterion in turn, and turn the probability of yes into a score.

    The questions differ only in their last lines, so the model has to read the work only once.
    """
    scores, score_from = [], CHANGE_SCORE_FROM if job.evidence.diff else TEXT_SCORE_FROM
    if job.of_plan:
        score_from = PLAN_SCORE_FROM
    for number, (name, criterion) in enumerate(rubric.criteria.items(), 1):
        prompt = _question(job, checks, criterion)
        ask = Query(prompt, _said_yes, choices=Choices(("yes", "no"), _share_of_yes))
        yes = await converse(grader, ask, scope / keys.criterion(number))
        why = f"The grader's probability of yes was {yes:.1%}, when asked whether this holds: {criterion}"
        scores.append(Score(name, why, bisect.bisect(score_from, yes)))
    return Verdict(rubric.name, tuple(scores), _summary(rubric, job, scores))


def _question(job: GradingRequest, checks: Sequence[CheckResult], criterion: str) -> str:
    shared = {"criterion": criterion, "room": SHOWN_CHARACTERS}
    if job.of_plan:
        return render("small/grade_plan", task=job.task, parts=json.loads(job.output)["parts"], **shared)
    return render("small/grade", job=job, checks=checks, **shared)


def _share_of_yes(probabilities: Mapping[str, float]) -> float:
    yes, no = probabilities.get("yes", 0.0), probabilities.get("no", 0.0)
    if not yes + no:
        raise InvalidReply("Answer Yes or No.")
    return yes / (yes + no)


def _said_yes(text: str) -> float:
    """Return 1 for a written yes and 0 for a no. This is for servers that give no probabilities."""
    word = _WORD.match(text)
    return _share_of_yes({word[1].lower(): 1.0} if word else {})


def _summary(rubric: Rubric, job: GradingRequest, scores: Sequence[Score]) -> str:
    said = [f"Scored from yes-or-no probabilities: {', '.join(f'{s.name} {s.score}' for s in scores)}."]
    doubted = [each for each in scores if each.score < LOWEST_PASSING_SCORE]
    if not doubted and not Verdict(rubric.name, tuple(scores), "").passed:
        said.append(f"The total is below the pass mark of {float(PASS_MARK):.0%}.")
        doubted = [each for each in scores if each.score == LOWEST_PASSING_SCORE]
    said += [f"In doubt: {rubric.criteria[each.name]}" for each in doubted]
    if max(len(job.output), len(job.evidence.diff)) > SHOWN_CHARACTERS:
        said.append("The grader saw only the start and the end of the work.")
    return " ".join(said)

"""Asking the grader for scores. Code builds the verdict from them, and nothing else in the reply counts."""

from collections.abc import Mapping, Sequence
from typing import Any

from fleet.gate.yes_no_grader import grade_by_yes_or_no
from fleet.loop.converse import Query, converse, prompt_capacity
from fleet.loop.scope import Scope
from fleet.models import find_json
from fleet.prompts import render
from fleet.store import keys
from fleet.types.agent import Agent, Rubric
from fleet.types.checks import CheckResult
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.messages import GradingRequest, Json
from fleet.types.schemas import strict_object
from fleet.types.verdict import TOP_SCORE, Score, Verdict


async def grade(rubric: Rubric, job: GradingRequest, checks: Sequence[CheckResult], scope: Scope) -> Verdict:
    """Return the grader's verdict. It starts afresh with no tools, and sees no worker's transcript."""
    grader = scope.run.home.agents[scope.run.home.grader]
    # Runs and recordings of the first release hold a small model's verdict as the reply of one turn.
    by_yes_or_no = grader.model.small and not (scope / keys.turn(1)).step.done
    try:
        return await (grade_by_yes_or_no if by_yes_or_no else _ask_scores)(grader, rubric, job, checks, scope)
    except InvalidReply as error:
        raise Stop(Reason.GRADER_ERROR, f"The grader gave no usable verdict. It was told: {error}") from None
    except Stop as stop:
        reason = Reason.GRADER_ERROR if stop.reason is Reason.LIMIT else stop.reason
        raise Stop(reason, f"While grading: {stop.detail}") from None


async def _ask_scores(
    grader: Agent, rubric: Rubric, job: GradingRequest, checks: Sequence[CheckResult], scope: Scope
) -> Verdict:
    sources = list(dict.fromkeys(job.evidence.sources))
    prompt = render(
        "grade",
        rubric=rubric.name,
        job=job,
        checks=checks,
        sources=sources,
        room=prompt_capacity(grader, scope),
    )
    ask = Query(prompt, lambda text: read_verdict(text, rubric), _schema(rubric.criteria))
    return await converse(grader, ask, scope)


def read_verdict(text: str, rubric: Rubric) -> Verdict:
    """Parse the grader's reply. Raises `InvalidReply` unless it scores each criterion exactly once."""
    reply = find_json(text)
    rows = reply.get("criteria")
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InvalidReply('"criteria" must be a list of objects with "name", "justification" and "score".')
    scored = [_fold(row.get("name")) for row in rows]
    if sorted(scored) != sorted(map(_fold, rubric.criteria)):
        raise InvalidReply(
            f"Score each of these criteria exactly once: {', '.join(rubric.criteria)}. "
            f"The reply scored: {', '.join(scored) or 'none'}."
        )
    by_name = dict(zip(scored, rows, strict=True))
    scores = tuple(_score(name, by_name[_fold(name)]) for name in rubric.criteria)
    return Verdict(rubric.name, scores, str(reply.get("summary") or ""))


def _score(name: str, row: Json) -> Score:
    score: Any = row.get("score")
    if isinstance(score, bool) or score not in range(TOP_SCORE + 1):
        raise InvalidReply(
            f"The score for {name} must be a whole number from 0 to {TOP_SCORE}, not {score!r}."
        )
    return Score(name, str(row.get("justification") or ""), int(score))


def _fold(name: Any) -> str:
    return str(name).strip().casefold()


def _schema(criteria: Mapping[str, str]) -> Json:
    score = strict_object(
        name={"type": "string", "enum": list(criteria)},
        justification={"type": "string"},
        score={"type": "integer", "enum": list(range(TOP_SCORE + 1))},
    )
    # Without the bounds, a weak model that is held to the schema can score one criterion without end.
    rows = {"type": "array", "items": score, "minItems": len(criteria), "maxItems": len(criteria)}
    return strict_object(criteria=rows, summary={"type": "string"})

"""Converting a run's report into the answer that a served agent's caller gets."""

from fleet.runtime.run_report import RunReport
from fleet.types.errors import Reason
from fleet.types.mcp import Answer
from fleet.types.work import describe_dropped


def answer_for(report: RunReport) -> Answer:
    """Return the answer for a run. Only a run that is done has an output: failed work is never sent."""
    run_id, parts = report.run_id, report.parts
    match report.status:
        case "done":
            top = [part for part in parts if part.parent is None]
            dropped = describe_dropped([each for part in top for each in part.dropped])
            detail = "\n".join(f"Dropped, not applied: {line}" for line in dropped)
            return Answer(
                "accepted", run_id, "\n\n".join(part.output or "" for part in top), detail=detail or None
            )
        case "needs_input":
            how_to_answer = f"To answer, in the serving home: fleet resume {run_id} --answer TEXT"
            return Answer("waiting", run_id, detail=f"It asks: {report.question} {how_to_answer}")
        case "waiting":
            calls = [f"{each.tool} (fleet approve {each.id})" for each in report.approvals]
            detail = f"It waits for a person in the serving home: {', '.join(calls)}."
            return Answer("waiting", run_id, detail=detail)
    # A blocked part only follows from another, so it is not the cause.
    parked = sorted((part for part in parts if part.reason), key=lambda p: p.reason == Reason.BLOCKED)
    if report.error or not parked:
        return Answer("failed", run_id, detail=report.error or "The run did no work.")
    causes = dict.fromkeys(f"{part.reason}: {part.detail}" for part in parked)
    return Answer("parked", run_id, reason=parked[0].reason, detail="\n".join(causes))


def as_text(answer: Answer) -> str:
    if answer.output is not None:
        note = f"\n\n{answer.detail}" if answer.detail else ""
        return f"accepted (run {answer.run_id})\n\n{answer.output}{note}"
    run = f" (run {answer.run_id})" if answer.run_id else ""
    return f"{answer.status}{run}: there is no result. {answer.detail}"

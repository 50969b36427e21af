"""From a run's report to what its caller is told."""

from fleet.contracts.errors import Reason
from fleet.contracts.mcp import Answer
from fleet.contracts.messages import Json


def answer_for(report: Json) -> Answer:
    """Only a run that is done has an output. Work that did not pass stays in this home."""
    run_id, parts = report["run_id"], report["parts"]
    match report["status"]:
        case "done":
            outputs = [part["output"] for part in parts if part["parent"] is None]
            return Answer("accepted", run_id, "\n\n".join(outputs))
        case "needs_input":
            way_on = f"To answer, in the serving home: fleet resume {run_id} --answer TEXT"
            return Answer("waiting", run_id, detail=f"It asks: {report['question']} {way_on}")
        case "waiting":
            calls = [f"{each['tool']} (fleet approve {each['id']})" for each in report["approvals"]]
            detail = f"It waits for a person in the serving home: {', '.join(calls)}."
            return Answer("waiting", run_id, detail=detail)
    # A blocked part only follows from another, so it is not the cause.
    parked = sorted((part for part in parts if part["reason"]), key=lambda p: p["reason"] == Reason.BLOCKED)
    if report["error"] or not parked:
        return Answer("failed", run_id, detail=report["error"] or "The run did no work.")
    causes = dict.fromkeys(f"{part['reason']}: {part['detail']}" for part in parked)
    return Answer("parked", run_id, reason=parked[0]["reason"], detail="\n".join(causes))


def as_text(answer: Answer) -> str:
    if answer.output is not None:
        return f"accepted (run {answer.run_id})\n\n{answer.output}"
    run = f" (run {answer.run_id})" if answer.run_id else ""
    return f"{answer.status}{run}: there is no result. {answer.detail}"

"""The report on a run. Code writes it from the journal, so it reads the same during, after and long after."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from fleet.store import keys, kinds
from fleet.store.approvals import DecisionStore
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList, ParkedListError
from fleet.store.records import Ending, Plan
from fleet.store.runs import RunFolder, RunHeader
from fleet.store.steps import Step
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Accepted, Approval, Outcome, Parked, Waiting, flatten

VERSION = 1
EXIT_CODES = {"done": 0, "partial": 1, "failed": 1, "needs_input": 3, "waiting": 3}


def read_report(folder: RunFolder) -> Json:
    """The report as things stand now, but for the parked list."""
    report = build_report(folder.id, folder.header(), Step(Journal.read(folder.journal)))
    if report["status"] == "interrupted" and folder.is_running():
        report["status"] = "running"
    decisions = DecisionStore(folder.path)
    return {**report, "approvals": [each for each in report["approvals"] if not decisions.on(each["id"])]}


def with_parked(report: Json, state: Path) -> Json:
    try:
        return {**report, "parked": ParkedList(state).read()}
    except ParkedListError as error:
        return {**report, "parked": None, "parked_error": str(error)}


def exit_code(report: Json) -> int:
    return 2 if report.get("parked_error") else EXIT_CODES.get(report["status"], 1)


def outcomes_in(step: Step) -> list[Outcome]:
    """The planned parts, then what was parked beside them. A part that has not ended counts as waiting."""
    plan = (step / keys.PLAN).read(kinds.PLAN) or Plan()
    ends = [(part, (step / keys.part(part.id)).read(kinds.PART)) for part in plan.parts]
    asides = list(step.values(kinds.ASIDE))
    return [*(end.outcome if end else Waiting(part) for part, end in ends), *asides]


def approvals_in(step: Step) -> list[Approval]:
    """The calls that were waiting when their attempts last stopped. Some may have been decided since."""
    asked = [each for approvals in step.values(kinds.ASKED) for each in approvals]
    return [*((step / keys.ENDING).read(kinds.ENDING) or Ending()).approvals, *asked]


def build_report(run_id: str, header: RunHeader, step: Step) -> Json:
    ending = (step / keys.ENDING).read(kinds.ENDING)
    outcomes = outcomes_in(step)
    end = ending or Ending()
    total, by_part, by_agent, local_grader = _usage(step)
    return {
        "version": VERSION,
        "run_id": run_id,
        "goal": header.order.goal,
        "status": _status(ending, outcomes),
        "question": end.question,
        "summary": end.summary,
        "error": end.error,
        "error_reason": end.error_reason,
        "parts": [_part(each, by_part) for each in flatten(outcomes)],
        "parked": [],
        "approvals": [asdict(each) for each in approvals_in(step)],
        "decisions": [asdict(each) for each in step.values(kinds.DECISION)],
        "usage": asdict(total),
        "usage_by_agent": {agent: asdict(usage) for agent, usage in by_agent.items()},
        "fallbacks": _fallbacks(step),
        "started_at": header.started_at,
        "seconds": round(active_seconds(step), 1),
        "workspace": header.order.workspace,
        "patch": end.patch,
        "rule_table": header.rules,
        "graded_by_embedded_model": local_grader,
    }


def active_seconds(step: Step) -> float:
    """Each sitting counts from its start to its last step. A person's thinking time does not count."""
    spans: list[list[float]] = []
    for entry in sorted(step.journal, key=lambda entry: entry.at):
        if kinds.EXECUTION.matches(entry):
            spans.append([entry.at, entry.at])
        elif spans and not kinds.ANSWER.matches(entry):
            spans[-1][1] = entry.at
    return sum(end - start for start, end in spans) - sum(
        entry.seconds for entry in step.records(kinds.PAUSE)
    )


def _status(ending: Ending | None, outcomes: Sequence[Outcome]) -> str:
    if ending is None:
        return "interrupted"
    if ending.error is not None:
        return "failed"
    if ending.question:
        return "needs_input"
    if ending.approvals or any(isinstance(each, Waiting) for each in outcomes):
        return "waiting"
    return "done" if outcomes and all(isinstance(each, Accepted) for each in outcomes) else "partial"


def _part(outcome: Outcome, usage: dict[str, Usage]) -> Json:
    part = outcome.part
    row: Json = {
        "id": part.id,
        "agent": part.agent,
        "task": part.task,
        "needs": list(part.needs),
        "parent": part.id.rpartition("/")[0] or None,
        "status": outcome.status,
        "attempts": outcome.attempts,
        "output": None,
        "verdict": None,
        "reason": None,
        "detail": None,
        "files": [],
        "dropped": [] if isinstance(outcome, Waiting) else [asdict(each) for each in outcome.dropped],
        "proof": None,
        "flaky": [],
        "patch": None,
        "best_effort": None,
        "usage": asdict(usage.get(part.id, Usage())),
    }
    if outcome.proof:
        proof = {name: list(tests) for name, tests in asdict(outcome.proof).items()}
        row |= {"flaky": proof.pop("flaky"), "proof": proof}
    if isinstance(outcome, Accepted):
        row |= {"output": outcome.output, "verdict": outcome.verdict.to_json(), "files": list(outcome.files)}
    elif isinstance(outcome, Parked):
        row |= {"reason": outcome.reason.value, "detail": outcome.detail, "patch": outcome.patch}
        row["verdict"] = outcome.verdict.to_json() if outcome.verdict else None
        if outcome.best_effort:
            row["best_effort"] = {"agent": outcome.best_effort, "output": outcome.last_output}
    return row


def _fallbacks(step: Step) -> list[Json]:
    """The calls that a fallback answered in place of an agent's own model."""
    calls = (call for call in step.values(kinds.MODEL) if call.reply.fallback)
    counts = Counter((call.part, call.agent, call.model) for call in calls)
    return [
        {"part": part or None, "agent": agent, "model": model, "calls": count}
        for (part, agent, model), count in counts.items()
    ]


def _usage(step: Step) -> tuple[Usage, dict[str, Usage], dict[str, Usage], bool]:
    """In all, by part (with the parts nested in it) and by agent; and whether `local` did any grading."""
    total, local_grader = Usage(), False
    by_part: dict[str, Usage] = defaultdict(Usage)
    by_agent: dict[str, Usage] = defaultdict(Usage)
    for entry in step.records(kinds.MODEL):
        usage, part = entry.value.reply.usage, entry.value.part
        total += usage
        by_agent[entry.value.agent] += usage
        while part:
            by_part[part] += usage
            part = part.rpartition("/")[0]
        local_grader |= keys.is_grading(entry.key) and entry.value.model.partition(":")[0] == "local"
    return total, by_part, by_agent, local_grader

"""Building a run's report from its journal, so that it reads the same during the run and after it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fleet.runtime.change_history import ChangeHistory, change_history
from fleet.runtime.run_report import Acceptance, BestEffort, FallbackCalls, ReportedPart, RunReport, RunStatus
from fleet.store import keys, kinds
from fleet.store.approvals import DecisionStore
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList, ParkedListError
from fleet.store.records import Ending, ModelCallRecord, Plan
from fleet.store.runs import RunFolder, RunHeader
from fleet.store.steps import Step
from fleet.types.messages import Usage
from fleet.types.outcomes import Accepted, Approval, Outcome, Parked, Waiting, flatten


def read_report(folder: RunFolder) -> RunReport:
    """Return a run's report as it stands now. `with_parked` adds the parked list."""
    report = build_report(folder.id, folder.header(), Step(Journal.read(folder.journal)))
    if report.status == "interrupted" and folder.is_running():
        report = replace(report, status="running")
    decisions = DecisionStore(folder.path)
    return replace(report, approvals=[each for each in report.approvals if not decisions.on(each.id)])


def save_report(folder: RunFolder, header: RunHeader, step: Step) -> RunReport:
    """Build a run's report, write it to the run's folder and return it."""
    report = build_report(folder.id, header, step)
    folder.save("report.json", {name: value for name, value in report.to_json().items() if name != "parked"})
    return report


def with_parked(report: RunReport, state: Path) -> RunReport:
    """Return the report with the home's parked list, or with the reason why that cannot be read."""
    try:
        return replace(report, parked=ParkedList(state).read())
    except ParkedListError as error:
        return replace(report, parked=None, parked_error=str(error))


def build_report(run_id: str, header: RunHeader, step: Step) -> RunReport:
    """Return the report that follows from a run's header and journal alone."""
    ending = (step / keys.ENDING).read(kinds.ENDING)
    outcomes = outcomes_in(step)
    end = ending or Ending()
    records = list(step.records(kinds.MODEL))
    calls = [record.value for record in records]
    by_part = usage_by_part(calls)
    by_agent: dict[str, Usage] = defaultdict(Usage)
    for call in calls:
        by_agent[call.agent] += call.reply.usage
    refused = refused_hosts_in(step)
    parts = (
        _reported_part(each, by_part.get(each.part.id, Usage()), refused.get(each.part.id, ()))
        for each in flatten(outcomes)
    )
    history = change_history(step)
    return RunReport(
        run_id=run_id,
        goal=header.order.goal,
        status=_status(ending, outcomes),
        question=end.question,
        summary=end.summary,
        error=end.error,
        error_reason=end.error_reason,
        parts=list(_with_changes(parts, history)),
        changes=history.state,
        approvals=approvals_in(step),
        decisions=list(step.values(kinds.DECISION)),
        usage=sum((call.reply.usage for call in calls), Usage()),
        usage_by_agent=dict(by_agent),
        fallbacks=_fallbacks(calls),
        started_at=header.started_at,
        seconds=round(active_seconds(step), 1),
        workspace=header.order.workspace,
        branch=header.order.branch,
        patch=end.patch,
        rule_table=header.rules,
        thread=header.order.thread,
        schedule=header.order.schedule,
        plan_reviews=list(step.values(kinds.REVIEW)),
        graded_by_embedded_model=any(
            keys.is_grading(each.key) and each.value.model.partition(":")[0] == "local" for each in records
        ),
    )


def status_in(step: Step) -> RunStatus:
    """Return a run's status by its journal alone, where one that is still going counts as interrupted."""
    return _status((step / keys.ENDING).read(kinds.ENDING), outcomes_in(step))


def outcomes_in(step: Step) -> list[Outcome]:
    """Return the planned parts' outcomes, then what was parked beside them. An unfinished part is waiting."""
    plan = (step / keys.PLAN).read(kinds.PLAN) or Plan()
    ends = [(part, (step / keys.part(part.id)).read(kinds.PART)) for part in plan.parts]
    return [*(end.outcome if end else Waiting(part) for part, end in ends), *step.values(kinds.ASIDE)]


def approvals_in(step: Step) -> list[Approval]:
    """Return the calls that were waiting when their attempts stopped. Some may have been decided since."""
    asked = [each for approvals in step.values(kinds.ASKED) for each in approvals]
    of_root = ((step / keys.ENDING).read(kinds.ENDING) or Ending()).approvals
    return list({each.id: each for each in (*of_root, *asked)}.values())


def active_seconds(step: Step) -> float:
    """Return how long the run has worked: each execution up to its last step, less waits for a person."""
    spans: list[list[float]] = []
    for entry in sorted(step.journal, key=lambda entry: entry.at):
        if kinds.EXECUTION.matches(entry):
            spans.append([entry.at, entry.at])
        elif spans and not (kinds.ANSWER.matches(entry) or keys.is_change_command(entry.key)):
            spans[-1][1] = entry.at
    paused = sum(pause.seconds for pause in step.records(kinds.PAUSE))
    return sum(end - start for start, end in spans) - paused


def usage_by_part(calls: Iterable[ModelCallRecord]) -> Mapping[str, Usage]:
    """Return what each part used, including the parts nested in it.

    This goes by the part that a call names and not by its key, since a restart moves calls to other keys.
    """
    usage: dict[str, Usage] = defaultdict(Usage)
    for call in calls:
        for part in (call.part, *ancestors(call.part)):
            usage[part] += call.reply.usage
    return usage


def refused_hosts_in(step: Step) -> Mapping[str, tuple[str, ...]]:
    """Return the hosts that each part was refused in any attempt, including the parts nested in it."""
    hosts: dict[str, dict[str, None]] = defaultdict(dict)
    for refusal in step.values(kinds.REFUSED):
        for part in (refusal.part, *ancestors(refusal.part)):
            hosts[part] |= dict.fromkeys(refusal.hosts)
    return {part: tuple(named) for part, named in hosts.items()}


def ancestors(part_id: str) -> Iterator[str]:
    """Yield the ids of the parts that this one is nested in, innermost first."""
    while part_id := part_id.rpartition("/")[0]:
        yield part_id


def _status(ending: Ending | None, outcomes: Sequence[Outcome]) -> RunStatus:
    if ending is None:
        return "interrupted"
    if ending.error is not None:
        return "failed"
    if ending.refused:
        return "refused"
    if ending.question:
        return "needs_input"
    if ending.approvals or any(isinstance(each, Waiting) for each in outcomes):
        return "waiting"
    return "done" if outcomes and all(isinstance(each, Accepted) for each in outcomes) else "partial"


def _reported_part(outcome: Outcome, usage: Usage, refused_hosts: tuple[str, ...]) -> ReportedPart:
    part = outcome.part
    reported = partial(
        ReportedPart,
        id=part.id,
        agent=part.agent,
        task=part.task,
        needs=part.needs,
        status=outcome.status,
        attempts=outcome.attempts,
        proof=outcome.proof,
        usage=usage,
        refused_hosts=refused_hosts,
    )
    if isinstance(outcome, Accepted):
        return reported(
            output=outcome.output, verdict=outcome.verdict, files=outcome.files, dropped=outcome.dropped
        )
    if isinstance(outcome, Parked):
        return reported(
            reason=outcome.reason,
            detail=outcome.detail,
            verdict=outcome.verdict,
            dropped=outcome.dropped,
            patch=outcome.patch,
            best_effort=BestEffort(outcome.best_effort, outcome.last_output) if outcome.best_effort else None,
        )
    return reported()


def _with_changes(parts: Iterable[ReportedPart], history: ChangeHistory) -> Iterator[ReportedPart]:
    """Yield the parts, each with what has become of its changes. A parent comes before its nested parts."""
    landed = {each.part: each for each in history.parts}
    states = {each.part: each.state for each in history.parts}
    reported: set[str] = set()
    for part in parts:
        if changes := landed.get(part.id):
            acceptance = None
            if changes.item and changes.state != "undone":
                at = datetime.fromtimestamp(changes.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
                acceptance = Acceptance(changes.item, at, tuple(each.path for each in changes.patch))
            yield replace(
                part, changes=changes.state, commit=changes.landed.commit, accepted_by_person=acceptance
            )
        else:
            # A nested part's changes go where those of the nearest part around it went.
            around = next((each for each in ancestors(part.id) if each in reported), None)
            if part.files and around and around in states:
                states[part.id] = states[around]
            yield replace(part, changes=states.get(part.id))
        reported.add(part.id)


def _fallbacks(calls: Iterable[ModelCallRecord]) -> list[FallbackCalls]:
    counts = Counter((call.part, call.agent, call.model) for call in calls if call.reply.fallback)
    return [FallbackCalls(part or None, agent, model, n) for (part, agent, model), n in counts.items()]

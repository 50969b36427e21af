"""Rendering a run's report as Markdown."""

import json
import shlex
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from fleet.reports.markdown import indented, inline, labelled, quoted
from fleet.reports.text import count
from fleet.runtime.run_report import BY_PERSON, ReportedPart, RunReport
from fleet.types.checks import TESTS_PASS
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import PLAN_REVIEW, RESUMABLE_REASONS, Approval
from fleet.types.thread import EarlierRun, Thread
from fleet.types.work import describe_dropped

MARKS = {"accepted": "✔", "parked": "✖", "waiting": "…"}
_LATE = timedelta(minutes=5)
_STANDINGS = ("accepted", BY_PERSON, "parked", "waiting")
_FILE_LABELS = {"applied": "Changed", "branch": "Changed", "undone": "Changed, then undone"}


def run_markdown(report: RunReport) -> str:
    """Return the whole report, as `fleet run` and `fleet show` print it."""
    sections = [f"# {_headline(report)}", labelled("Goal", report.goal)]
    sections += [inline(trigger_text(report)), _thread(report.thread)]
    if report.error:
        sections.append(f"{report.error_headline} {inline(report.error, 2000)}")
    if report.question:
        sections.append(f"Question:\n\n{quoted(report.question)}")
    sections += _plan_reviews(report)
    if report.summary:
        sections.append(f"Summary (written by the root's model, not graded):\n\n{quoted(report.summary)}")
    sections += map(_part, report.parts)
    sections += [
        _decisions(report),
        _fallbacks(report),
        _approvals(report),
        _parked_list(report),
        _cost(report),
        *_notes(report),
        *next_steps(report),
    ]
    return "\n\n".join(filter(None, sections))


def cost(usage: Usage) -> str:
    """Describe usage in one phrase: calls, tokens and price."""
    tokens = f"{'about ' if usage.estimated else ''}{usage.tokens:,} tokens"
    if usage.tokens_unknown:
        tokens = f"at least {usage.tokens:,} tokens" if usage.tokens else "tokens unknown"
    money = "price unknown" if usage.usd is None else f"${usage.usd:.4f}"
    return f"{count(usage.calls, 'call')}, {tokens}, {money}"


def score(verdict: Json) -> str:
    """Return a verdict's score, as in "9/10". It takes the JSON form, which is what events carry."""
    return f"{verdict['overallScore']}/{verdict['maxScore']}" if verdict["maxScore"] else "checks only"


def _visible(text: str) -> str:
    """Escape the characters that would not show, so that nobody approves text that they cannot see."""
    return "".join(each if each.isprintable() or each in "\n\t" else json.dumps(each)[1:-1] for each in text)


def approval_text(approval: Approval, escape: Callable[[str], str] = str) -> str:
    """Describe a waiting call in full, for the person who must decide it."""
    arguments = approval.arguments
    if approval.tool == PLAN_REVIEW:
        wish = f"proposes a plan of {count(len(arguments['parts']), 'part')}."
        shown = plan_text(arguments["parts"], arguments["left_out"])
    elif approval.tool == TESTS_PASS and arguments.keys() == {"reasons", "proof", "changed_tests", "diff"}:
        wish = f"wants to land a change that {TESTS_PASS} leaves to you."
        reasons = (f"Doubt: {reason}." for reason in arguments["reasons"])
        shown = "\n".join([*reasons, arguments["proof"], "", arguments["diff"]])
    else:
        wish = f"wants to call {approval.tool}. {approval.note or ''}".strip()
        shown = json.dumps(arguments, indent=2, ensure_ascii=False)
    request = f"{approval.id}: {approval.agent} {wish}"
    return f"{escape(request)}\n\n{indented(_visible(shown), '    ')}"


def plan_text(parts: Sequence[Json], left_out: str | None = None) -> str:
    """Describe a plan in full. Tasks are indented, so that none of their lines can be taken for a part."""
    lines = []
    for part in parts:
        after = f", after {', '.join(part['needs'])}" if part["needs"] else ""
        lines.append(f"{part['id']}: {part['agent'] or 'no agent, so it will be parked'}{after}")
        lines.append(indented(part["task"], "    "))
    if left_out:
        lines += ["It may not cover the goal, and this will be parked:", indented(left_out, "    ")]
    return "\n".join(lines)


def earlier_run_state(run: EarlierRun) -> str:
    """Say how a run of a thread ended, and where its changes were if not in the workspace."""
    where = {
        "undone": ", undone",
        "not_applied": ", not applied",
        "branch": f", on the branch {run.branch}",
        "elsewhere": ", in another workspace",
    }
    return run.status + where.get(run.changes, "")


def trigger_text(report: RunReport) -> str:
    """Say which schedule started a run, for what time, and what was missed. Other runs get no text."""
    if (trigger := report.schedule) is None:
        return ""
    if trigger.due is None:
        return f"The schedule {trigger.name} was fired by hand."
    late = datetime.fromisoformat(report.started_at) - datetime.fromisoformat(trigger.due)
    text = f"The schedule {trigger.name} was due at {trigger.due}."
    if late >= _LATE:
        text += f" This run started late, at {report.started_at}."
    if trigger.missed:
        text += f" It also stands in for {count(trigger.missed, 'earlier time')} that got no run."
    return text


def tally(run_status: str, statuses: Sequence[str]) -> str:
    """Count a run's parts by status, as in "2 accepted, 1 parked"."""
    names = {"waiting": "unfinished"} if run_status in ("running", "interrupted") else {}
    return ", ".join(
        f"{statuses.count(each)} {names.get(each, each)}" for each in _STANDINGS if each in statuses
    )


def status_text(run_status: str, changes: str | None) -> str:
    """Return a run's status, and what became of its changes if they are not where it was to put them."""
    return run_status + {"undone": ", undone", "not_applied": ", not applied"}.get(changes or "", "")


def _headline(report: RunReport) -> str:
    parts = tally(report.status, [part.standing for part in report.parts])
    status = status_text(report.status, report.changes)
    return f"Run {report.run_id}: {status}{f' ({parts})' if parts else ''}"


def _part(part: ReportedPart) -> str:
    facts = [labelled("Task", part.task, "  ")]
    if part.needs:
        facts.append(f"Needs: {inline(', '.join(part.needs))}")
    tries = f" after {count(part.attempts, 'attempt')}" if part.attempts else ""
    output = ""
    if part.status == "accepted" and part.verdict:
        summary = inline(part.verdict.summary, 1000)
        facts.append(f"accepted{tries}, {score(part.verdict.to_json())}: {summary}")
        output = quoted(part.output or "")
    elif part.status == "parked":
        if part.accepted_by_person:
            facts.append(f"{BY_PERSON} at {part.accepted_by_person.at}. It did not pass:")
        facts.append(f"parked: {part.reason}{tries}. {inline(part.detail or '', 1000)}")
        facts += [
            inline(f"Last verdict, {each.name}, {each.score}/5: {each.justification}", 300)
            for each in (part.verdict.criteria if part.verdict else ())
        ]
        if best := part.best_effort:
            output = (
                f"Best-effort answer from {inline(best.agent)}, not graded:\n\n{quoted(best.output or '')}"
            )
    else:
        facts.append("not finished")
    if part.proof:
        facts.append(f"Tests: {inline(part.proof.line, 2000)}")
    if files := part.accepted_by_person.files if part.accepted_by_person else part.files:
        label = _FILE_LABELS.get(part.changes or "", "Changed in its copy, not applied")
        facts.append(f"{label}: {inline(', '.join(files), 1000)}")
    if part.commit:
        facts.append(f"Commit: {part.commit[:12]}")
    dropped = describe_dropped(part.dropped)
    facts += [f"Dropped, not applied: {inline(line, 300)}" for line in dropped]
    if part.refused_hosts:
        facts.append(f"Hosts that its policy refused: {inline(', '.join(part.refused_hosts), 1000)}")
    if part.patch and not part.accepted_by_person:
        fate = "were accepted by a person, then undone" if part.changes else "were not applied"
        facts.append(f"Its changes {fate}: {inline(part.patch)}")
    if part.usage.calls:
        facts.append(f"Cost: {cost(part.usage)}")
    heading = f"## {MARKS.get(part.standing, '!')} {inline(part.id)}: {inline(part.agent or 'no agent')}"
    return "\n\n".join(filter(None, [heading, "\n".join(f"- {fact}" for fact in facts), output]))


def _thread(thread: Thread | None) -> str:
    if thread is None:
        return ""
    lines = [
        f"- {inline(run.run_id)} ({inline(earlier_run_state(run))}): {inline(run.goal, 200)}"
        for run in thread.runs
    ]
    if thread.left_out:
        lines.insert(1 if len(lines) > 1 else 0, f"- {count(thread.left_out, 'run')} left out")
    return "Follows up on:\n\n" + "\n".join(lines)


def _plan_reviews(report: RunReport) -> list[str]:
    sections = []
    for review in report.plan_reviews:
        if review.correction:
            sections.append(labelled("You corrected the plan", review.correction))
        elif not review.approved:
            shown = indented(_visible(plan_text([part.to_json() for part in review.parts])), "    ")
            sections.append(f"## Refused plan\n\nYou said no to this plan, so no part started.\n\n{shown}")
    return sections


def _decisions(report: RunReport) -> str:
    lines = [
        f"- {inline(each.part)}, {inline(each.node)}: {inline(each.text, 500)}" for each in report.decisions
    ]
    return "## Decisions\n\n" + "\n".join(lines) if lines else ""


def _fallbacks(report: RunReport) -> str:
    lines = [
        f"- {inline(each.model)} answered {count(each.calls, 'call')} for {inline(each.agent)}"
        + (f" in part {inline(each.part)}" if each.part else "")
        for each in report.fallbacks
    ]
    return "## Fallback models\n\n" + "\n".join(lines) if lines else ""


def _approvals(report: RunReport) -> str:
    entries = [approval_text(each, inline) for each in report.approvals]
    return "\n\n".join(["## Waiting for approval", *entries]) if entries else ""


def _parked_list(report: RunReport) -> str:
    if report.parked is None:
        return (
            f"## Parked list\n\nIt cannot be read: {inline(report.parked_error or '')}\n"
            f"This run's items are kept in its folder. Mend the file, then: fleet resume {report.run_id}"
        )
    lines = [
        f"- {inline(str(item['id']))} {inline(str(item['reason']))}"
        f"{'' if item['run_id'] == report.run_id else ' (another run)'}: "
        f"{inline(str(item['task']), 200)}"
        for item in report.parked
    ]
    return "## Parked list\n\n" + ("\n".join(lines) or "Nothing is parked.")


def _cost(report: RunReport) -> str:
    lines = [f"- {inline(agent)}: {cost(usage)}" for agent, usage in report.usage_by_agent.items()]
    return f"## Cost\n\n{cost(report.usage)}, {report.seconds:g} s\n\n" + "\n".join(lines)


def _notes(report: RunReport) -> list[str]:
    notes = []
    if report.graded_by_embedded_model:
        notes.append(
            "The embedded model did the grading, and it is a weak grader. "
            "Name a better one with --model, or under `models` in agents/fleet.yaml."
        )
    parked = [part for part in report.parts if part.standing == "parked"]
    if parked:
        notes.append("To see a parked item in full: fleet parked show ID. To redo it: fleet parked retry ID")
    if patched := next((part for part in parked if part.patch), None):
        command = shlex.join(["fleet", "diff", report.run_id, "--part", patched.id])
        ids = {
            item["part"]: str(item["id"]) for item in report.parked or () if item["run_id"] == report.run_id
        }
        accept = shlex.join(["fleet", "parked", "accept", ids.get(patched.id, "ID")])
        notes.append(f"To see a parked patch: {inline(command)}. To land it as it is: {inline(accept)}")
    if report.branch:
        notes.append(inline(branch_note(report), 1000))
    if report.changes == "applied":
        run = report.run_id
        notes.append(f"To see the changes: fleet diff {run}. To take them back: fleet undo {run}")
    return [*notes, *filter(None, [apply_note(report)])]


def apply_note(report: RunReport) -> str:
    """Say how to land a run's changes if they are not in the workspace. The command comes last."""
    about = {
        "not_applied": "The accepted work is not in your files. To land it",
        "undone": "This run was undone, and cannot be resumed while it is. To put its changes back",
    }.get(report.changes or "")
    return f"{about}: fleet apply {report.run_id}" if about and report.status != "running" else ""


def branch_note(report: RunReport) -> str:
    """Say what a run with `--branch` has committed, and how to see it."""
    commits = sum(part.commit is not None for part in report.parts)
    if not commits:
        return f"Nothing was committed to the branch {report.branch}, and your files were not changed."
    command = shlex.join(["git", "log", "-p", f"--grep={report.run_id}", report.branch or ""])
    made = count(commits, "commit")
    return f"{made} on the branch {report.branch}. Your files were not changed. To review: {command}"


def next_steps(report: RunReport) -> list[str]:
    """Return advice on how to continue a run that has not finished."""
    if any(part.accepted_by_person and part.reason in RESUMABLE_REASONS for part in report.parts):
        return []  # A resume would redo the accepted work, so it is refused.
    return _ways_to_go_on(report)


def _advice_on_error(report: RunReport) -> str:
    if report.error_reason in ("not_started", "not_finished"):
        return (
            f"Its unfinished work is parked. To go on once the cause is mended: fleet resume {report.run_id}"
        )
    return "Reword the goal, or name a stronger model with --model, and run it again."


def _ways_to_go_on(report: RunReport) -> list[str]:
    resume, notes = f"fleet resume {report.run_id}", []
    reasons = {report.error_reason, *(part.reason for part in report.parts)}
    if report.status == "running":
        decide = " Decide each call with `fleet approve ID` or `fleet deny ID`." if report.approvals else ""
        return [f"This run is still going.{decide}"]
    if report.error and report.error_reason not in ("budget", "model_error"):
        notes.append(_advice_on_error(report))
    if report.question:
        notes.append(f'To answer: {resume} --answer "…"')
    if plan := next((each for each in report.approvals if each.tool == PLAN_REVIEW), None):
        notes += [
            f"To start this plan: `fleet approve {plan.id}`, then: {resume}",
            f'To correct it: `fleet deny {plan.id} --reason "what to change"`, then: {resume}',
            f"To refuse it: `fleet deny {plan.id}`, then: {resume}",
        ]
    elif report.approvals:
        notes.append(f"Decide each with `fleet approve ID` or `fleet deny ID`, then: {resume}")
    elif report.status == "waiting":
        notes.append(f"Every call is decided. To go on: {resume}")
    if report.status == "refused":
        notes.append(f'To ask for something else: `fleet run --continue-from {report.run_id} "…"`')
    if "budget" in reasons:
        notes.append(f"To go on with a larger budget: {resume} --budget usd=… (or tokens=…, minutes=…)")
    if "model_error" in reasons:
        notes.append(f"To go on once the model answers again: {resume}")
    if "remote_error" in reasons:
        notes.append(f"To go on once the remote agent can: {resume}")
    if report.status == "interrupted":
        notes.append(f"This run was cut short. To go on: {resume}")
    return notes

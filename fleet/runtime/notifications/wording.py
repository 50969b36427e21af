"""The text of a notification: what happened to a run or a schedule, and the commands that take it further."""

import json
import shlex
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fleet.runtime.notifications.plain_text import plain
from fleet.runtime.run_report import RunReport
from fleet.store.approvals import digest
from fleet.store.outbox import Notification
from fleet.store.parked import parkings
from fleet.store.secrets import Secrets
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import Reason
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.outcomes import PLAN_REVIEW, Approval

# Discord takes 2,000 characters, with the title.
LONGEST_BODY = 1800
# More entries than this never fit, so they are not worded.
MOST_ENTRIES = 200

# No title holds a model's text, since it becomes an email's subject.
_TITLES = {
    "waiting": "is waiting for approval",
    "needs_input": "has a question",
    "partial": "parked work that did not pass",
    "failed": "failed",
    "done": "is done",
}

TEST = Notification("test", (), "Fleet test message", "fleet doctor --live sent this. Nothing needs doing.")


class Wording:
    """The writer of one home's notifications."""

    def __init__(self, home: HomeConfig) -> None:
        self._home = home
        self._secrets = Secrets.of(home)

    def about_run(self, report: RunReport) -> Notification | None:
        """Return the message for a run as it stands, or None if there is nothing left to tell."""
        topics, entries = self._news(report)
        if not topics:
            return None
        opening = f"Goal: {self._plain(report.goal, 150)}"
        if report.schedule:
            opening = f"Schedule: {self._plain(report.schedule.name, 100)}\n{opening}"
        closing = [
            f"{purpose}:\n{self._command(name, report.run_id)}" for purpose, name in _next_steps(report)
        ]
        body = _fitted(opening, entries, closing)
        title = f"Fleet run {report.run_id} {_TITLES[report.status]}"
        return Notification(report.status, tuple(topics), title, body)

    def about_broken(self, errors: Mapping[str, str]) -> Notification | None:
        """Return the message for the schedules that cannot run, given each one's error. None if all can."""
        if not errors:
            return None
        shown = list(errors.items())[:MOST_ENTRIES]
        entries = [f"Schedule: {self._plain(name, 100)}\nWhy: {self._plain(why, 300)}" for name, why in shown]
        closing = [f"To see every mistake:\n{self._command('schedule', 'list')}"]
        body = _fitted("A broken schedule starts no run until it is mended.", entries, closing)
        return Notification("failed", tuple(errors), "A Fleet schedule is broken", body)

    def _news(self, report: RunReport) -> tuple[list[str], list[str]]:
        """Return the topics of a run's message, and a paragraph for each of the first things to tell."""
        match report.status:
            case "waiting":
                calls = report.approvals
                return [each.id for each in calls], [self._approval(each) for each in calls[:MOST_ENTRIES]]
            case "needs_input":
                answer = self._command("resume", report.run_id, "--answer", "YOUR ANSWER")
                asked = f"Question: {self._plain(report.question or '', 600)}\nTo answer:\n{answer}"
                # The count of calls tells a question from the same one asked again after an answer.
                return [digest(report.question, report.usage.calls)], [asked]
            case "partial" | "failed":
                return self._parked(report)
            case "done":
                results = [report.summary] if report.summary else [each.output for each in report.parts]
                return ["done"], [
                    f"Result: {self._plain(each or '', 600)}" for each in results[:MOST_ENTRIES]
                ]
        return [], []

    def _approval(self, approval: Approval) -> str:
        arguments = self._secrets.redact_json(approval.arguments)
        if approval.tool == PLAN_REVIEW:
            wish, shown = "proposes a plan", "; ".join(each["task"] for each in arguments["parts"])
        elif approval.tool == TESTS_PASS and "reasons" in arguments:
            wish, shown = "wants to land a change whose tests are in doubt", "; ".join(arguments["reasons"])
        else:
            wish = f"wants to call {self._plain(approval.tool, 60)} with"
            shown = ", ".join(f"{name}: {_text(value)}" for name, value in arguments.items())
        lines = [
            f"{approval.agent} {wish}: {self._plain(shown, 300)}",
            *([f"Note: {self._plain(approval.note, 200)}"] if approval.note else []),
            f"To approve:\n{self._command('approve', approval.id)}",
            f"To deny:\n{self._command('deny', approval.id)}",
        ]
        return "\n".join(lines)

    def _parked(self, report: RunReport) -> tuple[list[str], list[str]]:
        if report.parked is None:
            return ["unlisted"], [
                f"The parked list cannot be read: {self._plain(report.parked_error or '', 300)}"
            ]
        items = [
            item
            for item in report.parked
            if any(each.get("run_id") == report.run_id for each in parkings(item))
        ]
        # A resume that gets further and parks the rest again is news, and one that gets nowhere is not.
        accepted = sum(part.status == "accepted" for part in report.parts)
        topics = [digest(item["id"], item["reason"], accepted) for item in items]
        return topics, [self._item(item) for item in items[:MOST_ENTRIES]]

    def _item(self, item: Json) -> str:
        lines = [
            f"Parked ({item['reason']}): {self._plain(item['task'], 150)}",
            f"Why: {self._plain(item['detail'] or '', 300)}",
            f"To retry:\n{self._command('parked', 'retry', item['id'])}",
        ]
        return "\n".join(lines)

    def _plain(self, text: str, width: int) -> str:
        return plain(text, self._secrets, width)

    def _command(self, *words: str) -> str:
        """Return a command that works in any folder, with no virtual environment active."""
        program = Path(sysconfig.get_path("scripts"), "fleet")
        return shlex.join(
            [str(program) if program.exists() else "fleet", *words, "--home", str(self._home.path)]
        )


def _next_steps(report: RunReport) -> Iterator[tuple[str, str]]:
    """Yield the purpose and the name of each command that a person may want to give the whole run."""
    if report.status == "waiting" and report.schedule:
        yield "Once you have decided, the next tick resumes it. To go on without a tick", "resume"
    elif report.status == "waiting":
        yield "Once you have decided, to go on", "resume"
    elif report.error_reason in (Reason.NOT_STARTED, Reason.NOT_FINISHED):
        yield "Or to go on with the schedule's own settings, once the cause is mended", "resume"
    elif report.changes == "not_applied":
        yield "The accepted changes are not in your files. To apply them", "apply"
    yield "To see it in full", "show"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _fitted(opening: str, entries: Sequence[str], closing: Sequence[str]) -> str:
    """Join the paragraphs. Entries after the first are left out if need be, so that no command is cut."""
    for count in range(len(entries), 0, -1):
        more = ["There is more than fits here."] if count < len(entries) else []
        body = "\n\n".join([opening, *entries[:count], *more, *closing])
        if len(body) <= LONGEST_BODY or count == 1:
            return body
    return "\n\n".join([opening, *closing])

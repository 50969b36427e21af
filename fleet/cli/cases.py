"""`fleet cases`: make eval cases."""

import asyncio
import os
import shlex
from collections import Counter
from pathlib import Path

import click

from fleet.cli.options import FOLDER, home_option, home_path, json_option
from fleet.cli.output import emit, emit_json, emit_progress
from fleet.cli.signals import interrupt_on_term_or_hangup
from fleet.config import read_home
from fleet.evals.case_runner import load_error
from fleet.evals.from_git.generation import TAG, CaseMaker, CommitCase, Examined
from fleet.evals.from_git.verification import Skipped, SkipReason
from fleet.parsing.names import match, unknown
from fleet.reports.text import count, one_line
from fleet.runtime.audit_capabilities import capabilities_of
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.text import listed
from fleet.workspace.history import DEEPEN, History

VERSION = 1

_REASONS = {
    SkipReason.NO_PARENT: "has no parent here",
    SkipReason.NO_TESTS: "changes no test",
    SkipReason.NO_SOURCE: "changes only tests or their settings",
    SkipReason.NO_MESSAGE: "has no message",
    SkipReason.NO_SUITE: "has no test suite that Fleet can find",
    SkipReason.PASSES_BEFORE: "its tests pass without it",
    SkipReason.FAILS_AFTER: "it makes no failing test pass here",
    SkipReason.FLAKY: "its tests gave different results when run again",
    SkipReason.TOO_SLOW: "its tests ran out of time",
    SkipReason.UNUSABLE: "could not be checked out or tested",
}


@click.group()
def cases() -> None:
    """Make eval cases from the project's history."""


@cases.command("from-git")
@click.argument("agent")
@click.option(
    "--last", type=click.IntRange(min=1), default=100, metavar="N", help="Look at N commits. Default: 100."
)
@click.option("--workspace", type=FOLDER, help="The project's folder. Default: the current one.")
@click.option("--test", metavar="COMMAND", help="The command that runs the tests. Default: the agent's own.")
@home_option
@json_option
def from_git(
    agent: str, last: int, workspace: Path | None, test: str | None, home: Path | None, as_json: bool
) -> int:
    """Turn each commit whose tests fail before it and pass after it into a case for AGENT."""
    reading = read_home(home_path(home), os.environ)
    if (name := match(agent, reading.written)) is None:
        raise FleetError(unknown("agent", agent, reading.written))
    if error := load_error(reading, name):
        raise FleetError(error)
    coder, project = reading.home.agents[name], workspace or Path.cwd()
    secrets = Secrets.of(reading.home)
    maker = CaseMaker(reading, coder, project, test and test.strip())

    async def examine() -> list[Examined]:
        found = []
        async for each in maker.examine(last):
            emit_progress(_progress_line(each, secrets))
            found.append(each)
        return found

    with interrupt_on_term_or_hangup():
        examined = asyncio.run(examine())
    report = secrets.redact_json(_report(examined, coder, reading.home, History(project)))
    if as_json:
        emit_json(report)
    else:
        emit(_summary(report))
    return 0 if report["added"] or report["existing"] else 1


def _progress_line(examined: Examined, secrets: Secrets) -> str:
    commit, outcome = examined.commit, examined.outcome
    if isinstance(outcome, CommitCase):
        said = "added" if outcome.new else "has a case"
    else:
        detail = one_line(secrets.redact(outcome.detail), 400)
        said = f"skipped: {_REASONS[outcome.reason]}{f' ({detail})' if detail else ''}"
    subject = one_line(secrets.redact(commit.subject), 50)
    return f"[{examined.number}/{examined.total}] {commit.id[:10]} {subject} · {said}"


def _report(examined: list[Examined], agent: Agent, home: HomeConfig, history: History) -> Json:
    added, existing, skipped = list[Json](), list[Json](), list[Json]()
    for each in examined:
        outcome, commit = each.outcome, {"commit": each.commit.id, "subject": each.commit.subject}
        if isinstance(outcome, Skipped):
            skipped.append({**commit, "reason": outcome.reason.value, "detail": outcome.detail or None})
        else:
            file = outcome.file.relative_to(home.path).as_posix()
            (added if outcome.new else existing).append({**commit, "name": outcome.name, "file": file})
    reasons = dict(Counter(each["reason"] for each in skipped).most_common())
    notes = _ways_to_the_answer(agent, home)
    if SkipReason.NO_PARENT in reasons and history.is_shallow:
        notes.append(f"This is a shallow clone, so older commits were not seen. {DEEPEN}")
    if not (added or existing) and reasons.keys() & {SkipReason.NO_SUITE, SkipReason.FAILS_AFTER}:
        notes.append(
            "The tests may not run in the sandbox. Run `fleet doctor`, or name a command with --test."
        )
    return {
        "version": VERSION,
        "agent": agent.name,
        "commits": len(examined),
        "added": added,
        "existing": existing,
        "skipped": skipped,
        "reasons": reasons,
        "notes": notes,
    }


def _ways_to_the_answer(agent: Agent, home: HomeConfig) -> list[str]:
    """Return a warning for what the agent can reach and the sandbox cannot hide."""
    capabilities = [each for member in home.team(agent.name) for each in capabilities_of(member, home)]
    # An eval case stubs every external tool.
    tools = (each for each in capabilities if each.kind in ("tool", "remote") and each.effect != "external")
    if not (names := [each.name for each in tools if each.network or each.unconfined]):
        return []
    return [f"{agent.name} might find the real commits, since these reach past the sandbox: {listed(names)}."]


def _summary(report: Json) -> str:
    added, existing = len(report["added"]), len(report["existing"])
    kept = f", and kept {existing} that {report['agent']} had" if existing else ""
    lines = [f"Looked at {count(report['commits'], 'commit')}. Added {count(added, 'case')}{kept}."]
    if report["skipped"]:
        lines.append(f"Skipped {len(report['skipped'])}:")
        lines += [f"{number:>6}  {_REASONS[reason]}" for reason, number in report["reasons"].items()]
    lines += report["notes"]
    if added:
        folder = Path(report["added"][0]["file"]).parent
        lines.append(f"Read the new cases in {folder}/, since a commit's message may say too little.")
    if added or existing:
        lines.append(f"Run them with: scorecard {shlex.quote(report['agent'])} --tag {TAG}")
    return "\n".join(lines)

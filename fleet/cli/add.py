"""`fleet add`: add a shipped agent or someone else's, or update one from its source."""

import difflib
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option
from fleet.cli.output import emit, emit_json
from fleet.cli.recording_advice import print_recording_advice
from fleet.config import LoadResult, read_home, shipped
from fleet.config.evals import read_evals
from fleet.config.scaffold import choose_parent
from fleet.parsing.names import match, unknown
from fleet.reports import audit as audit_report
from fleet.reports.text import one_line
from fleet.runtime.doctor.agents import missing_requirements
from fleet.setup.adding import Addition, FileChange, apply, plan_shipped, plan_source, plan_update
from fleet.setup.source_record import read_record
from fleet.setup.sources import Source
from fleet.setup.staging import finish_interrupted
from fleet.setup.stale import cases_to_record
from fleet.types.errors import FleetError
from fleet.types.messages import Json


@click.command()
@click.argument("what", metavar="NAME... | PATH-OR-GIT-URL[#FOLDER]", nargs=-1)
@click.option("--update", is_flag=True, help="Take what changed in the source of the agent NAME.")
@click.option("--name", help="The name for someone else's agent. Default: its folder's.")
@click.option("--parent", help="The orchestrator that gets it as a subagent. Default: the root.")
@click.option("--no-evals", is_flag=True, help="Leave out its eval cases.")
@click.option("--yes", is_flag=True, help="Do not ask. Without this or a terminal, nothing is changed.")
@home_option
@json_option
def add(
    what: tuple[str, ...],
    update: bool,
    name: str | None,
    parent: str | None,
    no_evals: bool,
    yes: bool,
    home: Path | None,
    as_json: bool,
) -> int:
    """Add a shipped agent, or someone else's after showing what it could do.

    None of its code is run. Exits 1 if you do not agree.
    """
    if not what and not update:
        raise click.UsageError(f"Name a path, a git URL or a shipped agent: {', '.join(_specialists())}.")
    if update and (len(what) != 1 or name or parent or no_evals):
        raise click.UsageError(
            "--update takes the name of one agent, and none of --name, --parent and --no-evals."
        )
    found = home_path(home)
    finish_interrupted(found)
    loaded = read_home(found, os.environ)
    plan = _plan_update(loaded, what[0]) if update else _plan(loaded, what, name, parent, not no_evals)
    due = bool(plan.files or plan.edits)
    # With --json, only a person who is about to be asked needs the review as text.
    if due and plan.review and (not as_json or (not yes and sys.stdin.isatty())):
        emit("\n".join(_review_lines(plan, update)), err=as_json)
    agreed = not due or not plan.review or yes or _ask(plan, update)
    if due and agreed:
        apply(plan)
    after = read_home(found, os.environ)
    if as_json:
        emit_json(_as_json(plan, after, applied=due and agreed))
    elif agreed:
        _print_result(plan, after, update)
    return 0 if agreed else 1


def _specialists() -> list[str]:
    return [name for name in shipped.agent_names() if name not in (shipped.ROOT, shipped.GRADER)]


def _plan(
    loaded: LoadResult, what: tuple[str, ...], name: str | None, parent: str | None, evals: bool
) -> Addition:
    parent, first = choose_parent(loaded, parent), what[0]
    is_name = re.fullmatch(r"[\w ,-]+", first) and (
        match(first, shipped.agent_names()) or not os.path.isdir(first)
    )
    if is_name and not name:
        names = [each for word in what for each in word.split(",") if each.strip()]
        return plan_shipped(loaded, names, parent, evals=evals, env=os.environ)
    if is_name or what[1:]:
        raise click.UsageError(
            "Give shipped agents' names, or one path or git URL. --name is for the latter."
        )
    source = Source.parse(first, Path.cwd())
    return plan_source(loaded, source, (name or source.name).strip(), parent, evals=evals, env=os.environ)


def _plan_update(loaded: LoadResult, typed: str) -> Addition:
    """Plan the update of an agent, named by itself or by its source, which may then hold a password."""
    if name := match(typed, loaded.names):
        return plan_update(loaded, name, os.environ)
    source = Source.parse(typed, Path.cwd())
    for name, folder in loaded.folders.items():
        if (record := read_record(folder)) and str(record.source_from(loaded.home.path)) == str(source):
            return plan_update(loaded, name, os.environ, source)
    raise FleetError(
        f"No agent came from {source}." if "/" in typed else unknown("agent", typed, loaded.names)
    )


def _review_lines(plan: Addition, update: bool) -> Iterator[str]:
    assert plan.review is not None
    yield f"{plan.agents[0]}, from {plan.source}" + (f" at {plan.commit[:12]}" if plan.commit else "")
    for change in plan.changes:
        yield from ("", f"{change.status}: {change.path}", *(f"  {line}" for line in _diff(change)))
    yield f"\n{audit_report.as_tree(plan.review.audit)}"
    yield from (f"Caution: {' '.join(caution.split())}" for caution in plan.review.cautions)
    if update:
        yield "\nWider than before:" if plan.review.wider else "\nIts policy is no wider than before."
        yield from (f"  {' '.join(each.split())}" for each in plan.review.wider)


def _diff(change: FileChange) -> list[str]:
    old, new = change.old or b"", change.new or b""
    if b"\0" in old + new or change.path.startswith("evals/recordings/"):
        return [f"({len(old):,} bytes here, {len(new):,} in the source)"]
    lines = (each.decode(errors="replace").splitlines() for each in (old, new))
    return list(difflib.unified_diff(next(lines), next(lines), lineterm=""))[2:]


def _ask(plan: Addition, update: bool) -> bool:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        emit("Nothing was changed, since there is no terminal to ask in. To agree, add --yes.", err=True)
        return False
    agreed = click.confirm(f"\n{'Update' if update else 'Add'} {plan.agents[0]}?", err=True)
    if not agreed:
        emit("Nothing was changed.", err=True)
    return agreed


def _as_json(plan: Addition, after: LoadResult, *, applied: bool) -> Json:
    review = plan.review
    return {
        "version": 1,
        "home": str(plan.home),
        "agents": list(plan.agents),
        "parent": plan.parent,
        "applied": applied,
        "written": [path.as_posix() for path in (*plan.files, *plan.edits)] if applied else [],
        "source": plan.source and str(plan.source),
        "commit": plan.commit,
        "audit": review and audit_report.as_json(review.audit),
        "cautions": review.cautions if review else [],
        "wider": review.wider if review else [],
        "changes": [{"path": each.path, "status": each.status, "diff": _diff(each)} for each in plan.changes],
        "to_record": asdict(cases_to_record(after)),
    }


def _print_result(plan: Addition, after: LoadResult, update: bool) -> None:
    names = ", ".join(plan.agents)
    if not (plan.files or plan.edits):
        hint = " --update takes what changed in its source." if plan.source else ""
        emit(f"{names} is up to date." if update else f"The home already has {names}.{hint}")
        return
    under = f", under {plan.parent}" if plan.parent else ""
    emit(f"{'Updated' if update else 'Added'} {names}{under}.")
    if kept := [each.path for each in plan.changes if each.status == "kept"]:
        emit(f"You changed these too, so they are as you left them: {', '.join(kept)}.")
    for name in (name for name in plan.agents if name in after.folders):
        for miss in missing_requirements(name, after):
            emit(f"{name}: {one_line(miss, 500)}")
    scored = [each.row for each in read_evals(after, plan.agents) if each.cases or each.has_adapter]
    print_recording_advice(
        cases_to_record(after),
        plan.home,
        unscored=scored if plan.source else (),
        shipped_cases=not plan.source,
    )

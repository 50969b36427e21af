"""A project's status, from its git history, its task lists and the parked list."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta

import history
from task_lists import Task, tasks_in

from fleet import ToolContext, ToolError, tool

RECENT_DAYS = 14
STALE_DAYS = 30
MOST_LISTED = 5

# The boxes in these are forms to fill in, or other people's work.
_NOT_OURS = re.compile(r"(?:^|/)(?:\.github|\.gitlab|node_modules|vendor)/|_template", re.IGNORECASE)


@tool(effect="read")
def project_status(ctx: ToolContext) -> str:
    """Give the project's recent commits, its open, overdue, stale and parked work, and the next steps."""
    today, stale_before = _dates(ctx)
    tasks, remarks = _tasks(ctx)
    todo = [task for task in tasks if not task.done]
    parked = [_parked(item) for item in ctx.parked]
    past: list[str] = []
    try:
        past += _activity(ctx, today)
        past += _stale(ctx, todo, stale_before)
    except ToolError as error:
        if not (tasks or parked or past):
            advice = "Run with --workspace set to the project."
            raise ToolError(f"No task lists, no parked items and no history: {error} {advice}") from None
        remarks.append(f"Git history {'not read in full' if past else 'not available'}: {error}")
    overdue = [task for task in todo if task.due and task.due < today]
    unclear = [task for task in todo if task.has_unclear_date]
    lines = [
        f"Tasks: {len(todo)} open, {len(tasks) - len(todo)} done." if tasks else "There are no task lists.",
        *past,
        *_section("Overdue tasks", overdue),
        *_section("Parked items", parked),
        *_section("Due dates not understood, since they are not YYYY-MM-DD", unclear),
        *_section(
            "Next steps, by due date and then as listed", sorted(todo, key=lambda t: t.due or date.max)
        ),
        *remarks,
    ]
    ctx.add_source("project status", "\n".join(lines))
    return "\n".join(lines)


def _dates(ctx: ToolContext) -> tuple[date, date]:
    """Today, and the day before which untouched work is stale."""
    try:
        today = date.fromisoformat(str(ctx.vars.get("today", datetime.now(UTC).date())))
        return today, today - timedelta(int(ctx.vars.get("stale_days", STALE_DAYS)))
    except (ValueError, TypeError, OverflowError):
        raise ToolError(
            "In fleet.yaml, vars.today must be YYYY-MM-DD and vars.stale_days a number."
        ) from None


def _tasks(ctx: ToolContext) -> tuple[list[Task], list[str]]:
    chosen = ctx.vars.get("task_lists")
    if chosen:
        globs = chosen if isinstance(chosen, list) else [chosen]
        names = sorted({name for glob in globs for name in ctx.files(str(glob))})
    else:
        names = [
            n for n in ctx.files() if n.lower().endswith((".md", ".markdown")) and not _NOT_OURS.search(n)
        ]
    tasks: list[Task] = []
    remarks = []
    for name in names:
        try:
            tasks += tasks_in(name, ctx.read(name))
        except ToolError as error:
            remarks.append(f"Not read: {error}")
    return tasks, remarks


def _activity(ctx: ToolContext, today: date) -> list[str]:
    latest = history.commits(ctx.workspace, "--max-count=1")
    if not latest:
        raise ToolError("there are no commits here.")
    recent = history.commits(ctx.workspace, f"--since={today - timedelta(RECENT_DAYS)}T00:00:00Z")
    authors = Counter(commit.author for commit in recent).most_common(MOST_LISTED)
    by = f" ({', '.join(f'{name} {count}' for name, count in authors)})" if recent else ""
    return [
        f"Commits in the {RECENT_DAYS} days to {today}: {len(recent)}{by}. The latest:",
        *(f"- {each.day} {each.subject[:160]}" for each in (recent or latest)[:MOST_LISTED]),
    ]


def _stale(ctx: ToolContext, todo: list[Task], before: date) -> Iterator[str]:
    branches = history.unmerged_branches(ctx.workspace).items()
    old = [f"{name}, unmerged, last commit {day}" for name, day in branches if day < before]
    yield from _section("Stale branches", old)
    ages = {file: history.line_ages(ctx.workspace, file) for file in {task.file for task in todo}}
    dated = sorted((ages[task.file].get(task.written, before), str(task)) for task in todo)
    yield from _section(
        "Stale tasks", [f"{task}, unchanged since {day}" for day, task in dated if day < before]
    )


def _parked(item: dict[str, object]) -> str:
    task = " ".join(str(item.get("task") or "").split())[:160]
    return f"{task} ({item.get('reason') or 'no reason given'}, id {item.get('id')})"


def _section(title: str, entries: Sequence[object]) -> Iterator[str]:
    if entries:
        yield f"{title} ({f'the first {MOST_LISTED} of ' if entries[MOST_LISTED:] else ''}{len(entries)}):"
        yield from (f"- {entry}" for entry in entries[:MOST_LISTED])

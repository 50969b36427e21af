"""Rendering the output of `fleet schedule`."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fleet.reports.run import apply_note, next_steps, status_text, trigger_text
from fleet.reports.text import aligned, one_line
from fleet.runtime.scheduling.scheduler import TickResult
from fleet.types.messages import Json

_WORK = {"started": "started", "resumed": "resumed", "gave_up": "gave up on"}


def schedules_table(rows: list[Json]) -> str:
    """Return the table of `fleet schedule list`, with what needs attention below it."""
    table = [["SCHEDULE", "CRON", "NEXT", "LAST RUN", "RESULT"]]
    notes = []
    for row in rows:
        settings, last = row["settings"], row["last"]
        table.append(
            [
                row["name"],
                f"{settings['cron']} {settings['timezone']}" if settings else "-",
                "broken" if row["errors"] else _next_time(row),
                last["run_id"] if last else "-",
                status_text(last["status"], last["changes"]) if last else "-",
            ]
        )
        notes += row["errors"]
        notes += [f"{row['name']}: {row['held']}"] if row["held"] else []
    if unseen := [row["name"] for row in rows if row["next"] and not row["seen"]]:
        notes.append(
            f"No tick has seen these times yet: {', '.join(unseen)}. "
            "They count from the next `fleet schedule tick` or `fleet schedule serve`."
        )
    return "\n\n".join(filter(None, [aligned(table), "\n".join(notes)]))


def _next_time(row: Json) -> str:
    if row["next"] is None:
        return "never"
    local = datetime.fromisoformat(row["next"]).astimezone(ZoneInfo(row["settings"]["timezone"]))
    return f"{'due since ' if row['due'] else ''}{local:%a %Y-%m-%d %H:%M %Z}"


def result_text(result: TickResult) -> str:
    """Return a line on what a tick did or found, and below it what a person should know or do."""
    if (report := result.report) is None:
        name, detail = result.schedule, result.detail or ""
        return detail if name is None or detail.startswith(f"{name} ") else f"{name}: {detail}"
    status = status_text(report.status, report.changes)
    lines = [f"{result.schedule}: {_WORK[result.action]} run {report.run_id}: {status}", trigger_text(report)]
    lines += [one_line(text, 500) for text in (report.error, report.question, report.parked_error) if text]
    lines += [
        f"To let {each.agent} call {one_line(each.tool)}: fleet approve {each.id}"
        for each in report.approvals
    ]
    lines += [*([] if report.approvals else next_steps(report)), apply_note(report)]
    lines.append(f"To read it: fleet show {report.run_id}")
    return "\n  ".join(filter(None, lines))


def result_json(result: TickResult) -> Json:
    report = result.report
    return {
        "schedule": result.schedule,
        "action": result.action,
        "detail": result.detail,
        "run": report and {name: value for name, value in report.to_json().items() if name != "parked"},
    }

"""Rendering the output of `fleet runs` and `fleet prune` as text."""

from fleet.reports.run import cost, status_text, tally
from fleet.reports.text import aligned, count, one_line
from fleet.runtime.run_report import BY_PERSON
from fleet.runtime.totals import Total, Totals
from fleet.types.messages import Json, Usage


def runs_table(runs: list[Json]) -> str:
    any_scheduled = any(run["schedule"] for run in runs)
    rows = [["RUN", "STATUS", "PARTS", "COST", *["SCHEDULE"] * any_scheduled, "GOAL"]]
    for run in runs:
        spent = cost(Usage(**run["usage"])) if run["usage"] else "-"
        about = one_line(run["goal"], 60) if run["goal"] else run["error"]
        parts = tally(
            run["status"],
            [BY_PERSON if part["accepted_by_person"] else part["status"] for part in run["parts"]],
        )
        status = status_text(run["status"], run["changes"])
        schedule = run["schedule"]["name"] if run["schedule"] else "-"
        rows.append([run["run_id"], status, parts or "-", spent, *[schedule] * any_scheduled, about])
    return aligned(rows)


def totals_text(totals: Totals, *, by_day: bool = True) -> str:
    """Return a table of totals by agent, and one by day."""
    tables = [("AGENT", totals.by_agent), *([("DAY", totals.by_day)] if by_day else [])]
    sections = [_totals_table(title, [*rows.items(), ("(total)", totals.all)]) for title, rows in tables]
    if totals.damaged:
        sections.append(f"These runs cannot be read, so their cost is unknown: {', '.join(totals.damaged)}")
    return "\n\n".join(sections)


def _totals_table(title: str, totals: list[tuple[str, Total]]) -> str:
    by_person = any(total.accepted_by_person for _, total in totals)
    rows = [[title, "RUNS", "ACCEPTED", *["BY A PERSON"] * by_person, "PARKED", "COST"]]
    for name, total in totals:
        at_least = (
            f" (at least ${total.known_usd:.4f})" if total.usage.usd is None and total.known_usd else ""
        )
        numbers = total.runs, total.accepted, *[total.accepted_by_person] * by_person, total.parked
        counts = (f"{number:,}" for number in numbers)
        rows.append([name, *counts, cost(total.usage) + at_least])
    return aligned(rows)


def pruning_text(pruning: Json) -> str:
    verb = "Would delete" if pruning["dry_run"] else "Deleted"
    lines = [f"{verb} {run_id}" for run_id in pruning["pruned"]]
    lines += [f"Kept {each['run_id']}: {each['why']}" for each in pruning["kept"]]
    return "\n".join([*lines, f"{verb} {count(len(pruning['pruned']), 'run')}."])

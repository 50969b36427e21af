"""Rendering the output of `fleet runs` and `fleet prune` as text."""

from fleet.reports.run import cost, tally
from fleet.reports.text import aligned, count, one_line
from fleet.types.messages import Json, Usage


def runs_table(runs: list[Json]) -> str:
    rows = [["RUN", "STATUS", "PARTS", "COST", "GOAL"]]
    for run in runs:
        spent = cost(Usage(**run["usage"])) if run["usage"] else "-"
        about = one_line(run["goal"], 60) if run["goal"] else run["error"]
        parts = tally(run["status"], [part["status"] for part in run["parts"]])
        rows.append([run["run_id"], run["status"], parts or "-", spent, about])
    return aligned(rows)


def pruning_text(pruning: Json) -> str:
    verb = "Would delete" if pruning["dry_run"] else "Deleted"
    lines = [f"{verb} {run_id}" for run_id in pruning["pruned"]]
    lines += [f"Kept {each['run_id']}: {each['why']}" for each in pruning["kept"]]
    return "\n".join([*lines, f"{verb} {count(len(pruning['pruned']), 'run')}."])

"""What every peer's program is given: the address, the goal, the prompts and the tool of Fleet's own run."""

import os
import sys
from pathlib import Path

URL, GOAL = sys.argv[1:]
KEY = os.environ["BENCH_API_KEY"]
STREAM = bool(os.environ["BENCH_STREAM"])
MODEL = "scripted"
ATTEMPTS, TURNS, SUMMED_UP = 3, 100, 20
ROOT, GRADER, CLERK = (
    Path("agents", name, "instructions.md").read_text() for name in ("orchestrator", "eval-grader", "clerk")
)


def look_up(entry: str) -> str:
    """Return one entry of the ledger."""
    return f"Entry {entry}: " + "paid in full, " * 35


def to_grade_plan(plan: str) -> str:
    return f"Score from 0 to 5: coverage, fidelity.\n\nGoal: {GOAL}\n\nPlan: {plan}"


def to_grade(task: str, output: str) -> str:
    return f"Score from 0 to 5: answered.\n\nTask: {task}\n\nOutput: {output}"


def to_retry(task: str, output: str, objection: str) -> str:
    return f"{task}\n\nAn earlier attempt was not accepted: {output}\n\n{objection}"


def to_sum_up(outputs: list[str]) -> str:
    return "Tell the user what came of the work.\n\n" + "\n\n".join(outputs[:SUMMED_UP])

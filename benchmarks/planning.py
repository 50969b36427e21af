"""How often the root plans a goal rightly. It makes first plans only: nothing is graded or dispatched.

    python benchmarks/planning.py --team three
    python benchmarks/planning.py --team whole --model ollama:qwen3:4b

A plan is right if its parts go to exactly the expected agents, and its tasks keep the goal's key words.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from fleet.config import load_home
from fleet.evals.calibration.grading import scratch_scope
from fleet.models import ModelPool
from fleet.orchestrator.planner import make_plan
from fleet.store.records import Plan
from fleet.types.errors import Stop
from fleet.types.home import HomeConfig
from fleet.types.work import Task

HERE = Path(__file__).parent
THREE = ("sandbox-coder", "research-desk", "ghostwriter")


def is_right(plan: Plan, expected: str | list[str], keeps: list[str]) -> bool:
    if expected == "question" or plan.question:
        return expected == "question" and plan.question is not None
    agents = {part.agent or "nobody" for part in plan.parts}
    tasks = " ".join(part.task for part in plan.parts)
    accepted = map(set, itertools.product(*(each.split("|") for each in expected)))
    return agents in accepted and all(text in tasks for text in keeps)


async def measure(home: HomeConfig, team: str, goals: list[dict[str, Any]]) -> None:
    root = home.agents[home.root]
    root = replace(root, subagents=THREE) if team == "three" else root
    right: Counter[str] = Counter()
    async with contextlib.aclosing(ModelPool(home.env, 1, print)) as models:
        with scratch_scope(home, models) as scope:
            for number, goal in enumerate(goals, 1):
                started = time.monotonic()
                try:
                    plan = await make_plan(root, Task(goal["goal"]), scope / f"goal-{number}")
                    said = plan.question or plan.to_text()
                    passed = is_right(plan, goal.get(team, goal["three"]), goal.get("keeps", []))
                except Stop as stop:
                    said, passed = stop.detail, False
                right[goal["kind"]] += passed
                mark, seconds = "right" if passed else "WRONG", time.monotonic() - started
                print(f"{mark} {seconds:3.0f} s  {goal['goal']!r}\n    {said}", flush=True)
    for kind, count in Counter(goal["kind"] for goal in goals).items():
        print(f"{kind}: {right[kind]} of {count}")
    print(f"{root.model}, {len(root.subagents)} specialists: {right.total()} of {len(goals)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--team", choices=["three", "whole"], default="three")
    parser.add_argument("--model", default="local")
    parser.add_argument("--small", action="store_true", help="mark the model as small, as plain `local` is")
    parser.add_argument("--goals", type=Path, default=HERE / "planning.yaml")
    options = parser.parse_args()
    home = load_home(HERE.parent, os.environ, options.model)
    if options.small:
        root = home.agents[home.root]
        home = replace(
            home, agents={**home.agents, root.name: replace(root, model=replace(root.model, small=True))}
        )
    asyncio.run(measure(home, options.team, yaml.safe_load(options.goals.read_bytes())))


if __name__ == "__main__":
    main()

"""Fleet beside LangGraph, the OpenAI Agents SDK and Pydantic AI. Exits 1 if a target is missed.

Prints the speed tables of docs/benchmarks.md and draws its chart. The method is on that page.
"""

import argparse
import os
import platform
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.peers import help_time, tables, trial
from benchmarks.peers.chart import chart
from benchmarks.peers.figures import FIGURES, LARGE
from benchmarks.peers.systems import CHECKOUT, FLEET


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each system and job (default: 3)")
    parser.add_argument(
        "--figure",
        action="append",
        choices=[*(figure.key for figure in FIGURES), help_time.KEY],
        help="measure only this, and leave the chart as it is; may be repeated",
    )
    given = parser.parse_args()
    if given.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if sys.platform != "linux":
        parser.error("this reads another process's CPU clock, so it needs Linux")
    return given


def main() -> int:
    given = options()
    figures = [figure for figure in FIGURES if not given.figure or figure.key in given.figure]
    runs = dict.fromkeys((system, job) for f in figures for job in f.jobs for system in f.systems)
    versions = []
    for system in dict.fromkeys([FLEET, *(system for system, _ in runs)]):
        print(f"Installing {system.name}", file=sys.stderr)
        versions.append((system.name, system.install()))

    trials, load = defaultdict(list), os.getloadavg()[0]
    # The systems take turns, so that a slow spell of the machine falls on them all.
    for repeat in range(1, given.repeats + 1):
        for system, job in runs:
            print(f"{repeat} of {given.repeats}: {system.name}, {job.parts:,} parts", file=sys.stderr)
            trials[system, job].append(trial.run(system, job))

    sections = [tables.results(figures, trials), tables.targets(figures, trials)] if figures else []
    targets_met = [met for figure in figures for _, _, met in figure.standings(trials)]
    if not given.figure or help_time.KEY in given.figure:
        sentence, met = help_time.measure(FLEET.python, given.repeats)
        sections.append(sentence)
        targets_met.append(met)
    if (FLEET, LARGE) in runs:
        sections.append(tables.root_requests(trials))
    machine = f"{os.cpu_count()} cores, {platform.machine()} Linux, Python {platform.python_version()}"
    sections += [
        tables.table(["System", "Versions"], versions),
        f"Repeats: {given.repeats}. Machine: {machine}, load {load:.1f} at the start.",
    ]
    print(*sections, sep="\n\n")
    if not given.figure:
        (CHECKOUT / "docs" / "speed.svg").write_text(chart(figures, trials))
    return int(not all(targets_met))


if __name__ == "__main__":
    sys.exit(main())

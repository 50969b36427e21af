"""Run one goal on one machine, then on three workers of which one is killed midway, and compare the reports.

Usage: python -m benchmarks.workers [PARTS]

It needs the `temporal` program, and Linux for the CPU times. The model is a scripted server on loopback that
answers at once, so the times are Fleet's and Temporal's own. Each worker has a folder of its own.
"""

import os
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.command import FLEET, run_command
from tests.support.outside import journaled
from tests.support.server import HANG, ScriptedServer
from tests.support.team import Team, endings, tagged
from tests.support.workers import (
    NO_PROGRAM,
    Workers,
    caller,
    comparable,
    many_parts,
    scribe,
    take_results,
    temporal_server,
)


def cpu_of(process: Any) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def timed(command: Callable[[], Any]) -> tuple[Any, float, float]:
    """The report, the seconds that passed, and the command's CPU seconds."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    report = command().json
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return report, time.monotonic() - started, sum(after[:2]) - sum(before[:2])


def compare(count: int, team: Any, workers: Any, server: Any) -> bool:
    killed = []

    def script(seen: Any) -> Any:
        midway = tagged(seen, "task") == str(count // 2) and seen.turn == 2
        if midway and caller(seen) != "starter" and not killed:
            killed.append(caller(seen))
            # Not reaped, so that its CPU time can still be read, and is not counted as the command's.
            workers.processes[caller(seen)].kill()
            return HANG
        return scribe(seen)

    many_parts(team, count, script)
    alone, seconds, cpu = timed(team.run)
    attempts, calls = len(journaled(team, "attempt")), len(team.server.seen)
    files = take_results(team)
    print(f"{count} parts, {attempts} attempts, {calls} calls: {dict(Counter(endings(alone).values()))}")
    print(f"One machine: {seconds:.1f} s; CPU for an attempt {1000 * cpu / attempts:.0f} ms")

    workers.start("one", "two", "three", slots=8)
    groups = {"workers": list(workers.processes.values()), "Temporal": [server]}
    before = {name: sum(map(cpu_of, group)) for name, group in groups.items()}
    spread, seconds, cpu = timed(lambda: workers.fleet("run", "Do the job."))
    used = {"starting command": cpu} | {n: sum(map(cpu_of, group)) - before[n] for n, group in groups.items()}
    shares = ", ".join(f"{name} {1000 * each / attempts:.0f} ms" for name, each in used.items())
    print(f"Three workers: {seconds:.1f} s; CPU for an attempt: {shares}")
    print(f"Model calls: {dict(Counter(map(caller, team.server.seen[calls:])))}; killed: {killed}")
    steps = Counter(entry["key"] for kind in ("model", "tool") for entry in journaled(team, kind))
    repeated = sum(steps.values()) - len(steps)
    print(f"Calls made again: {len(team.server.seen) - 2 * calls}; steps repeated: {repeated}")
    same = comparable(spread) == comparable(alone) and take_results(team) == files
    print(f"Same report and files: {same}")
    return same and bool(killed) and not repeated


def main(count: int = 200) -> int:
    if not shutil.which("temporal"):
        sys.exit(f"Cannot run: {NO_PROGRAM}.")
    with tempfile.TemporaryDirectory() as root, temporal_server() as (address, server):
        team = Team(Path(root), ScriptedServer, lambda *words, **how: run_command([*FLEET, *words], **how))
        with Workers(team, address) as workers:
            return 0 if compare(count, team, workers, server) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

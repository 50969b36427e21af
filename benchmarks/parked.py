"""What it costs to park many items, and to retry one of them, at two sizes of the parked list.

Usage: python -m benchmarks.parked [SIZE ...]

Parking is one run whose parts each make a model call and fail a check. One call is in flight at a time, so
parts end one by one and seldom share a write. Retrying is of the last of those items, which then passes. Both
are the real command in a new process, on a scripted model. The figures are that process's CPU time, start-up
included, and the bytes that it wrote to disk, journal included, from Linux's /proc/PID/io.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.support.killing import forked_team
from tests.support.outside import started
from tests.support.team import part


def measured(team: Any, *words: str, code: int) -> tuple[float, float]:
    """A command's CPU seconds and the megabytes that it wrote."""
    with started(team, *words, "--json", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        # The counts can be read until the ended process is reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        counts = dict(re.findall(r"(\w+): (\d+)", Path(f"/proc/{process.pid}/io").read_text()))
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code
    return usage.ru_utime + usage.ru_stime, int(counts["write_bytes"]) / 1e6


def costs(size: int) -> list[tuple[float, float]]:
    with forked_team() as team:
        team.settings(concurrency=1)
        team.agent("writer", "bad work", rubric={"checks": [{"contains": "good"}]}, limits={"attempts": 1})
        team.plans(*(part(f"p{n}", "writer", f"Task {n}.") for n in range(size)), limits={"parts": size})
        parking = measured(team, "run", "Do the job.", code=1)
        *others, last = team.fleet("parked", "--json").json["items"]
        team.scripts["writer"] = "good work"
        retrying = measured(team, "parked", "retry", last["id"], code=0)
        assert team.fleet("parked", "--json").json["items"] == others and len(others) == size - 1
        return [parking, retrying]


def main(*sizes: int) -> None:
    print("| Items | Parking them all | Retrying one |\n|---|---|---|")
    for size in sizes or (1_000, 10_000):
        cells = (f"{seconds:.1f} s, {megabytes:.1f} MB" for seconds, megabytes in costs(size))
        print(f"| {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

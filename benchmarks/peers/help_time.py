"""The time of `fleet --help`, beside that of a bare `import click` in the same environment."""

import subprocess
import time
from pathlib import Path
from statistics import median

KEY = "help"
LIMIT = 2
RUNS_A_REPEAT = 10


def measure(python: Path, repeats: int) -> tuple[str, bool]:
    """Return the result as a sentence, and whether it meets the target."""
    commands = [python.with_name("fleet"), "--help"], [python, "-c", "import click"]
    # The two take turns, so that a slow spell of the machine falls on both.
    rounds = [[_milliseconds(command) for command in commands] for _ in range(repeats * RUNS_A_REPEAT)]
    fleet, click = map(median, zip(*rounds, strict=True))
    met = fleet < LIMIT * click
    return (
        f"`fleet --help` takes {fleet:.0f} ms, which is {fleet / click:.2f} times a bare `import click` "
        f"({click:.0f} ms). The target of under {LIMIT} is {'met' if met else '**missed**'}."
    ), met


def _milliseconds(command: list[str | Path]) -> float:
    started = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.monotonic() - started)

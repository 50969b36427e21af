"""Time and memory of `scorecard --replay`, through the real command. Exits 1 if a target is missed.

Twelve agents are recorded against a server on loopback. One is an orchestrator, whose cases run the whole
gate. The others' cases call a tool and meet three checks, one of them a regular expression.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.support.files import write
from tests.support.server import ScriptedServer, call
from tests.support.team import fair_grader, part, plan

CASES, AGENTS = 1000, 12
MOST_SECONDS, MOST_MEGABYTES, MOST_GROWTH = 5, 200, 12
SPECIALISTS = [f"writer-{number}" for number in range(1, AGENTS)]
COMMAND = [sys.executable, "-m", "fleet", "scorecard"]


def answer(seen):
    match seen.system.strip():
        case "eval-grader":
            return fair_grader(seen)
        case "orchestrator":
            return plan(part("a", SPECIALISTS[0], "Write the note."))
    return "Release 1.2 is good.\nIt is out today." if seen.turn else [call("list_parked")]


def write_cases(home, count):
    expect = [{"contains": "good"}, {"matches": r"Release \d+\.\d+"}, {"max_words": 50}]
    for index, agent in enumerate(["orchestrator", *SPECIALISTS]):
        cases = [
            {"name": f"case-{number}", "input": "Write the note.", "expect": expect}
            for number in range(len(range(index, count, AGENTS)))
        ]
        write(home, {f"agents/{agent}/evals/cases.yaml": "".join(f"- {json.dumps(c)}\n" for c in cases)})


def record(home):
    """One case of each agent. The others have the same input, so they can use copies of its recording."""
    server = ScriptedServer(answer)
    files = {
        "fleet.yaml": json.dumps({"models": {"default": {"name": "scripted", "base_url": server.url}}}),
        "orchestrator/agent.yaml": json.dumps({"subagents": SPECIALISTS}),
        **{f"{agent}/instructions.md": agent for agent in ("orchestrator", "eval-grader", *SPECIALISTS)},
        **{f"{agent}/policy.yaml": "tools: [list_parked]" for agent in SPECIALISTS},
    }
    write(home / "agents", files)
    write_cases(home, AGENTS)
    subprocess.run([*COMMAND, "--record"], cwd=home, check=True, capture_output=True)
    server.stop()


def replay(home, count):
    """Seconds on the clock, seconds of processor time, and the peak of memory in MB."""
    write_cases(home, count)
    for first in home.glob("agents/*/evals/recordings/case-0.json"):
        for number in range(1, count // AGENTS + 1):
            first.with_stem(f"case-{number}").write_text(
                first.read_text().replace("case-0", f"case-{number}")
            )
    started = time.monotonic()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*COMMAND, "--replay"], cwd=home, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started
    passed = sum(row["passed"] for row in json.loads((home / "scorecard.json").read_text())["rows"])
    if status or passed != count:
        sys.exit(f"Only {passed} of {count} cases passed.")
    return (
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3),
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
        small, large = (replay(Path(folder), count) for count in (CASES, 10 * CASES))
    for count, (seconds, processor, megabytes) in ((CASES, small), (10 * CASES, large)):
        print(f"{count:>6,} cases: {seconds:5.1f} s ({processor:.1f} s of processor), {megabytes:.0f} MB")
    growth = large[0] / small[0]
    print(f"Ten times the cases took {growth:.1f} times as long.")
    return int(small[0] > MOST_SECONDS or small[2] > MOST_MEGABYTES or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

"""One run of one system, in a new home, refused unless it did exactly the job."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.peers.script import SUMMARY, Call, Job
from benchmarks.peers.systems import CHECKOUT, HERE, System

GOAL = "Report the balance of every account."
IN_FLIGHT, MOST_PARTS = 200, 2000


@dataclass(frozen=True)
class Seen:
    """A request: its bytes, when it came and was answered, and the caller's CPU seconds by then."""

    size: int
    arrived: float
    answered: float
    cpu: float


@dataclass(frozen=True)
class Trial:
    """`launched` and `ended` are on the server's clock. `cpu` and `megabytes` cover the whole process."""

    job: Job
    seen: dict[Call, Seen]
    launched: float
    ended: float
    cpu: float
    megabytes: float


def run(system: System, job: Job) -> Trial:
    serve = [sys.executable, "-m", "benchmarks.peers.server", json.dumps(asdict(job))]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(serve, cwd=CHECKOUT, stdin=pipe, stdout=pipe, text=True) as server,
    ):
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        write_home(Path(home), url, job)
        command, launched = system.command(url, GOAL), time.monotonic()
        caller = subprocess.Popen(
            command,
            cwd=home,
            env=environment(home, job),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        print(caller.pid, file=server.stdin, flush=True)
        _, caller.returncode, usage = os.wait4(caller.pid, 0)
        ended = time.monotonic()
        requests = [(Call(*each.pop("call")), Seen(**each)) for each in json.loads(server.communicate()[0])]
        output.seek(0)
        said = output.read()
    if caller.returncode or SUMMARY not in said:
        sys.exit(f"{system.name} did not finish:\n{said[-3000:]}")
    require_same_work(system.name, job, [call for call, _ in requests])
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    return Trial(job, dict(requests), launched, ended, cpu, megabytes)


def require_same_work(name: str, job: Job, calls: list[Call]) -> None:
    made, due = Counter(calls), job.calls()
    if made != due:
        missing, extra = list(due - made)[:3], list(made - due)[:3]
        sys.exit(f"{name} did other work than the job. It left out {missing} and added {extra}.")


def write_home(home: Path, url: str, job: Job) -> None:
    """All the shipped agents, and a clerk under the shipped root. The peers read their prompts from it."""
    agents = home / "agents"
    shutil.copytree(CHECKOUT / "agents", agents)
    shutil.copytree(HERE / "clerk", agents / "clerk")
    model = {"name": "scripted", "base_url": url, "api_key_env": "BENCH_API_KEY"}
    model["settings"] = {"stream": job.stream}
    (agents / "fleet.yaml").write_text(json.dumps({"models": {"default": model}, "concurrency": IN_FLIGHT}))
    root = {"subagents": ["clerk"], "limits": {"parts": MOST_PARTS}}
    (agents / "orchestrator" / "agent.yaml").write_text(json.dumps(root))


def environment(home: str, job: Job) -> dict[str, str]:
    """No key, proxy or tracing of the user's. A made-up key keeps Fleet's redaction at work."""
    return {
        "HOME": home,
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        "BENCH_API_KEY": f"sk-{secrets.token_hex(24)}",
        "BENCH_STREAM": "1" if job.stream else "",
        "LANGSMITH_TRACING": "false",
        "PYTHONDONTWRITEBYTECODE": "1",
    }

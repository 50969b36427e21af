"""Measure runs on Temporal workers: their results under faults, large workspaces, and how they scale.

Usage: python -m benchmarks.workers [faults | faults-s3 | sizes | scaling]...

It needs Linux, `unshare`, `ip` and the `temporal` program, and for faults-s3 SeaweedFS's `weed`. The model
is a scripted server on loopback. Each worker has a folder and a network namespace of its own.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.isolation import Gateway
from fleet.workspace.blobs import blob_name
from tests.support.command import FLEET, run_command
from tests.support.outside import journaled, until
from tests.support.server import HANG, ScriptedServer, call
from tests.support.team import Team, endings, part, tagged, turns
from tests.support.workers import (
    NO_PROGRAM,
    TemporalServer,
    Workers,
    caller,
    comparable,
    free_port,
    listens,
    many_parts,
    scribe,
    take_results,
)

PARTS, SCALING_PARTS, SECONDS_A_CALL = 200, 80, 2
MADE_UP_CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "made-up-id",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
}


@contextlib.contextmanager
def cluster(*ports: int) -> Iterator[Any]:
    """A team, a Temporal server with a database, and workers that reach only it, the model and `ports`."""
    with tempfile.TemporaryDirectory() as name, TemporalServer(Path(name, "temporal.db")) as server:
        team = Team(Path(name), ScriptedServer, lambda *words, **how: run_command([*FLEET, *words], **how))
        gateway = Gateway(Path(name), [server.port, team.server.server_port, *ports])
        with Workers(team, server.address) as workers:
            yield SimpleNamespace(team=team, server=server, workers=workers, prefix=gateway.prefix)
        team.server.stop()


@contextlib.contextmanager
def seaweed() -> Iterator[tuple[int, Any]]:
    """A SeaweedFS server on loopback with the bucket `fleet`. Gives its S3 port and a client."""
    import s3fs

    key, secret = MADE_UP_CREDENTIALS["AWS_ACCESS_KEY_ID"], MADE_UP_CREDENTIALS["AWS_SECRET_ACCESS_KEY"]
    user = {"name": "fleet", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    services = ("master", "volume", "filer", "s3")
    ports = {f"{each}.port{kind}": free_port() for each in services for kind in ("", ".grpc")}
    os.environ.update(MADE_UP_CREDENTIALS, AWS_ENDPOINT_URL=f"http://127.0.0.1:{ports['s3.port']}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [
            "weed",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.max=32"]
        command += [*(f"-{name}={port}" for name, port in ports.items())]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as weed:
            try:
                until(lambda: listens(ports["s3.port"]))
                files = s3fs.S3FileSystem(endpoint_url=os.environ["AWS_ENDPOINT_URL"], key=key, secret=secret)
                files.mkdir("fleet")
                yield ports["s3.port"], files
            finally:
                weed.kill()


def faults(*ports: int, store: str = "") -> bool:
    """Compare a run on one machine with one that loses a worker, its starting command and Temporal."""
    killed, reached = [], {number: threading.Event() for number in (100, 150)}

    def script(seen: Any) -> Any:
        number = int(tagged(seen, "task"))
        if caller(seen) != "starter" and number in reached:
            reached[number].set()
        if caller(seen) != "starter" and (number, seen.turn) == (50, 2) and not killed:
            killed.append(caller(seen))
            workers.processes[caller(seen)].kill()
            return HANG
        return scribe(seen)

    with cluster(*ports) as it:
        team, workers, options = it.team, it.workers, ["--store", store] if store else []
        many_parts(team, PARTS, script)
        began, alone = time.monotonic(), team.run().json
        seconds, attempts = time.monotonic() - began, len(journaled(team, "attempt"))
        calls, files = len(team.server.seen), take_results(team)
        print(f"One machine: {attempts} attempts and {calls} calls in {seconds:.0f} s")

        workers.start("one", "two", "three", slots=8, prefix=it.prefix)
        began = time.monotonic()
        with workers.started("run", "Do the job.", *options) as first:
            threading.Thread(target=first.stderr.read, daemon=True).start()
            until(reached[100].is_set, 600)
        at_kill = len(team.server.seen)
        until(lambda: all(status != "RUNNING" for status in statuses(workers)), 600)
        print(f"Calls made while the starting command was dead: {len(team.server.seen) - at_kill}")
        with workers.started("resume", *options) as second:
            threading.Thread(target=second.stderr.read, daemon=True).start()
            until(reached[150].is_set, 600)
            it.server.kill()
            time.sleep(5)
            it.server.start()
            spread = json.loads(second.stdout.read())
        steps = Counter(entry["key"] for kind in ("model", "tool") for entry in journaled(team, kind))
        repeated = sum(steps.values()) - len(steps)
        same = comparable(spread) == comparable(alone) and take_results(team) == files
        print(f"Workers: {time.monotonic() - began:.0f} s; {dict(Counter(endings(spread).values()))}")
        print(f"Calls made again: {len(team.server.seen) - 2 * calls}; steps repeated: {repeated}")
        print(f"Same report and files: {same}")
        return same and bool(killed) and not repeated


def statuses(workers: Any) -> list[str]:
    """The status of each workflow that the latest run has not collected."""
    time.sleep(1)
    latest = {entry["key"]: entry["value"] for entry in journaled(workers.team, "handover")}
    return [workers.status(each["workflow"]) for each in latest.values() if each["state"] == "started"]


def faults_s3() -> bool:
    with seaweed() as (port, files):
        passed = faults(port, store="s3://fleet/content")
        found = files.find("fleet/content")
        whole = all(path.endswith(blob_name(files.cat_file(path))) for path in found)
        print(f"Objects in the bucket: {len(found)}; each under its hash: {whole}")
        return passed and whole and bool(found)


def large_workspace(megabytes: int, *, with_store: bool) -> bool:
    """Have four parts hash a workspace of random files, half of it in one file and half in files of 50 kB."""
    with cluster() as it:
        team, workers, noise = it.team, it.workers, random.Random(1)
        (data := team.workspace / "data").mkdir()
        for number, size in enumerate([megabytes * 500_000, *[50_000] * (megabytes * 10)]):
            (data / f"{number:04}.bin").write_bytes(noise.randbytes(size))

        def script(seen: Any) -> Any:
            command = f"cat data/* | sha256sum > {tagged(seen, 'task')}.txt"
            return turns([call("bash", command=command)], "good work")(seen)

        team.agent("hasher", script, tools=["bash"])
        team.plans(*(part(name, "hasher", name) for name in "abcd"))
        workers.start("one", "two", slots=2, prefix=it.prefix)
        store, began = team.home.parent / "store", time.monotonic()
        ran = workers.fleet("run", "Hash it.", "--approve", "bash", *(["--store", str(store)] * with_store))
        seconds, sizes = time.monotonic() - began, list(map(len, workers.histories().values()))
        wanted = blob_name(b"".join(path.read_bytes() for path in sorted(data.iterdir())))
        right = ran.code == 0 and all(
            wanted in (team.workspace / f"{name}.txt").read_text() for name in "abcd"
        )
        stored = sum(path.stat().st_size for path in store.glob("*/*"))
        print(
            f"{megabytes} MB: {seconds:.0f} s; store {stored / 1e6:.1f} MB; "
            f"Temporal {sum(sizes) / 1e6:.1f} MB in {len(sizes)} histories, "
            f"the largest {max(sizes) / 1e3:.0f} kB; right hashes: {right}"
        )
        return right


def sizes() -> bool:
    return all([large_workspace(200, with_store=True), large_workspace(20, with_store=False)])


def scaling() -> bool:
    """Time the whole command on one worker and on eight, with one slot each. Every model call is slow."""

    def slowly(script: Any) -> Any:
        return lambda seen: time.sleep(SECONDS_A_CALL) or script(seen)

    seconds = {}
    for count in (8, 1):
        with cluster() as it:
            parts = [part(f"p{number}", "writer", "Write.") for number in range(SCALING_PARTS)]
            it.team.plans(*parts, limits={"parts": SCALING_PARTS})
            it.team.server.script = slowly(it.team.server.script)
            it.workers.start(*(f"w{number}" for number in range(count)), slots=1, prefix=it.prefix)
            began, ran = time.monotonic(), it.workers.fleet("run", "Do the job.")
            seconds[count], calls = time.monotonic() - began, len(it.team.server.seen)
            assert ran.code == 0, ran.err
            print(f"Workers: {count}; {calls} calls in {seconds[count]:.1f} s; load {os.getloadavg()[0]:.1f}")
    print(f"Eight are {seconds[1] / seconds[8]:.2f} times as fast")
    return seconds[1] / seconds[8] >= 6


def main(names: list[str]) -> int:
    measures = {"faults": faults, "faults-s3": faults_s3, "sizes": sizes, "scaling": scaling}
    names = names or list(measures)
    if not measures.keys() >= set(names):
        sys.exit(__doc__)
    if not shutil.which("temporal"):
        sys.exit(f"Cannot run: {NO_PROGRAM}.")
    if "faults-s3" in names and not shutil.which("weed"):
        sys.exit(
            "Cannot run faults-s3: there is no `weed` program on PATH (conda-forge has it as seaweedfs)."
        )
    for name in [name for name in os.environ if name.startswith(("AWS_", "FLEET_"))]:
        del os.environ[name]
    failed = []
    for name in names:
        print(f"== {name}", flush=True)
        failed += [] if measures[name]() else [name]
        print(f"Load: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

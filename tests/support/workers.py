"""A real Temporal server on loopback, and `fleet worker` processes that each have a folder of their own."""

import asyncio
import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess

from fleet.types.numbered import unnumbered
from tests.support.command import FLEET
from tests.support.outside import journaled, started, until
from tests.support.server import call
from tests.support.team import part, tagged

NO_PROGRAM = "there is no `temporal` program on PATH (conda-forge has it as temporalio-cli)"
# So that a test need not wait long for Temporal to give up a worker.
QUICK_TO_GIVE_UP = {"FLEET_HEARTBEAT": "3"}
OWN_SETTINGS = {"TEMPORAL_CONFIG_FILE": os.devnull}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def temporal(address, *words):
    command = ["temporal", *words, "--address", address, "--disable-config-env", "--disable-config-file"]
    return subprocess.run(command, capture_output=True, text=True)


class TemporalServer(contextlib.AbstractContextManager):
    """Temporal's development server. With a `database` file, it can be killed and started again."""

    def __init__(self, database=None):
        # A developer's own settings are dropped, so that no key goes to it.
        for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
            del os.environ[name]
        self.port, self._storage = free_port(), ["--db-filename", str(database)] if database else []
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self):
        command = [
            "temporal",
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self.port),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*command, *self._storage], **quiet)
        try:
            until(lambda: listens(self.port))
            until(
                lambda: (
                    not temporal(
                        self.address, "operator", "namespace", "describe", "-n", "default"
                    ).returncode
                )
            )
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Workers(contextlib.ExitStack):
    """The workers of a team, on a queue of their own. Each has its name in its model key."""

    def __init__(self, team, address):
        super().__init__()
        self.team, self.address, self.queue = team, address, secrets.token_hex(4)
        self.env = {**OWN_SETTINGS, "TEMPORAL_ADDRESS": address, "FLEET_QUEUE": self.queue}
        self.processes = {}
        self.settings()

    def settings(self, **settings):
        self.team.settings(model={"api_key_env": "MODEL_KEY"}, **settings)
        (self.team.home / ".env").write_text("MODEL_KEY=key-of-the-starter\n")

    def home(self, name):
        home = self.team.home.parent / name
        if not home.exists():
            shutil.copytree(self.team.home / "agents", home / "agents")
            (home / ".env").write_text(f"MODEL_KEY=key-of-the-{name}\n")
            (home / "tmp").mkdir()
        return home

    def start(self, *names, slots=4, words=(), env=(), prefix=()):
        """`words` and `env` are more options and variables, and `prefix` goes before the command."""
        for name in names:
            home = self.home(name)
            own = {"FLEET_HOME": str(home), "TMPDIR": str(home / "tmp"), **dict(env)}
            with (home / "log").open("w") as log:
                process = subprocess.Popen(
                    [*prefix, *FLEET, "worker", "--slots", str(slots), *words],
                    cwd=home,
                    env={**os.environ, **self.env, **own},
                    stderr=log,
                )
            self.processes[name] = self.enter_context(process)
            self.callback(process.kill)
        for name in names:
            until(lambda name=name: self.log(name))
            assert "at a time" in self.log(name), self.log(name)

    def log(self, name):
        return (self.home(name) / "log").read_text()

    def fleet(self, *words, env=()):
        return self.team.fleet(*words, "--on", "temporal", "--json", env={**self.env, **dict(env)})

    def started(self, *words):
        """The command, running on these workers."""
        return started(self.team, *words, "--on", "temporal", "--json", env=self.env)

    def jobs(self):
        """The ids of the latest run's workflows."""
        return list(dict.fromkeys(each["value"]["workflow"] for each in journaled(self.team, "handover")))

    def ask(self, question):
        """Await `question(client)` with a Temporal client that has no codec."""
        from temporalio.client import Client

        async def run():
            return await question(await Client.connect(self.address))

        return asyncio.run(run())

    def status(self, job):
        return self.ask(lambda client: client.get_workflow_handle(job).describe()).status.name

    def histories(self):
        """All that Temporal has stored for this queue: the bytes of each workflow's history, by its id."""

        async def read(client):
            found = client.list_workflows(f'TaskQueue="{self.queue}"').map_histories()
            return {
                each.workflow_id: b"".join(event.SerializeToString() for event in each.events)
                async for each in found
            }

        return until(lambda: (found := self.ask(read)).keys() >= set(self.jobs()) and found)


def posts(workers):
    """The calls that the external tool `post` got on any worker."""
    files = [workers.home(name) / "posts.txt" for name in workers.processes]
    return [line for file in files if file.exists() for line in file.read_text().splitlines()]


def caller(seen):
    return seen.headers["authorization"].removeprefix("Bearer key-of-the-")


def scribe(seen):
    """Reads a file and writes one. Every fifth part passes at its second attempt, and part 7 never does."""
    number = int(tagged(seen, "task"))
    if seen.turn == 0:
        return [call("read_file", path="source.txt")]
    if seen.turn == 1:
        return [
            call("write_file", path=f"out/{number}.txt", content=f"{number}: {unnumbered(seen.results[0])}")
        ]
    return "bad work" if number == 7 or (number % 5 == 0 and not tagged(seen, "verdict")) else "good work"


def many_parts(team, count, script=scribe):
    # The repository map lists only what it may read, so its prompts do not depend on which parts have landed.
    team.agent("scribe", script, tools=[{"read_file": {"paths": ["source.txt"]}}, "write_file"])
    parts = [part(f"p{n}", "scribe", str(n), *(["p7"] if n == 8 else [])) for n in range(1, count + 1)]
    team.plans(*parts, limits={"parts": count})
    (team.workspace / "source.txt").write_text("the source\n")


def comparable(report):
    """A report without what is new in every run: its id, its times, and the ids of parked items."""

    def steady(value):
        if isinstance(value, dict):
            return {k: steady(v) for k, v in value.items() if not k.endswith(("_at", "seconds"))}
        return [steady(each) for each in value] if isinstance(value, list) else value

    parked = sorted(({**item, "id": None} for item in report["parked"]), key=lambda item: item["task"])
    return json.loads(json.dumps(steady({**report, "parked": parked})).replace(report["run_id"], "RUN"))


def take_results(team):
    """What a run wrote. The team is left as if it had never run."""
    files = {path.name: path.read_text() for path in team.workspace.glob("out/*")}
    shutil.rmtree(team.workspace / "out")
    shutil.rmtree(team.home / "state")
    return files

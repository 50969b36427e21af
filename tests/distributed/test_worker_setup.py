"""What a worker needs besides the agents: the store, the shared key, the release and the test environment."""

import json
import subprocess
import sys

import pytest

from fleet.distributed.workflows import OTHER_RELEASE, JobHeader
from tests.support.files import write
from tests.support.outside import until
from tests.support.server import call
from tests.support.team import endings, part, tagged, turns
from tests.support.workers import caller, many_parts

pytestmark = pytest.mark.heavy

KEY = {"FLEET_PAYLOAD_KEY": "a-made-up-key-that-is-long-enough"}
TEST = "import rarelib, unittest\n\nclass It(unittest.TestCase):\n    def test_it(self):\n        pass\n"
RUBRIC = {"checks": [{"tests_pass": "python -m unittest"}]}
INSTALL = (
    f"{sys.executable} -m venv --without-pip .venv && "
    "for name in $(cat requirements.txt); do touch $(echo .venv/lib/*/site-packages)/$name.py; done"
)


def test_a_store_and_a_shared_key_keep_content_out_of_sight_and_a_misfit_is_refused(team, workers, tmp_path):
    many_parts(team, 2)
    write(team.workspace, {"source.txt": "private source\n", "careless.py": "key-of-the-starter"})
    store = tmp_path / "a störe"
    unusable = workers.fleet("run", "A private goal.", "--store", str(team.home / ".env"))
    assert unusable.code == 2 and "Cannot use the store" in unusable.err and team.server.seen == []
    workers.env |= KEY
    workers.start("odd", env={"FLEET_PAYLOAD_KEY": ""})

    with workers.started("run", "A private goal.", "--store", str(store)) as run:
        refusal = next(line for line in run.stderr if "refused" in line or "not sent" in line)
        workers.start("fit")
        report = json.loads(run.communicate()[0])

    assert "FLEET_PAYLOAD_KEY differs" in refusal and set(map(caller, team.seen("scribe"))) == {"fit"}
    assert set(endings(report).values()) == {"accepted"}
    assert (team.workspace / "out/2.txt").read_text().startswith("2: private source")
    histories, stored = workers.histories(), b"".join(path.read_bytes() for path in store.glob("*/*"))
    assert sorted(histories) == sorted(workers.jobs()) and stored
    everything = b"".join(histories.values()) + stored
    assert b"scribe on part p1" in everything
    assert not [text for text in (b"private", b"good work", b"key-of-the", b"made-up") if text in everything]

    async def other_releases(client):
        queue = {"task_queue": workers.queue}
        later = await client.start_workflow(
            "fleet-work", args=[JobHeader("99", "", 20), b""], id="new", **queue
        )
        earlier = await client.execute_workflow("fleet-job", {"agent": "scribe"}, id="old", **queue)
        until(lambda: "the starting command has 99." in workers.log("odd") + workers.log("fit"))
        await later.terminate()
        return earlier

    assert workers.ask(other_releases) == OTHER_RELEASE


def test_a_worker_without_the_test_environment_says_so_and_one_with_a_setup_command_works(team, workers):
    write(team.workspace, {"requirements.txt": "rarelib\n", "test_it.py": TEST})
    script = turns([call("write_file", path="notes.txt", content="Notes.\n")], "good work")
    team.agent("coder", script, tools=["write_file"], rubric=RUBRIC)
    install = f'test -z "$OTHER_TOKEN" && {INSTALL}'
    workers.start("bare")

    with workers.started("run", "Take notes.", "--agent", "coder") as run:
        refusal = next(line for line in run.stderr if "refused" in line)
        assert "The dependency rarelib is not installed" in refusal and team.seen("coder") == []
        assert "--setup COMMAND" in workers.log("bare")
        workers.start("ready", words=["--setup", install], env={"OTHER_TOKEN": "made-up-7f3a9c1e5b"})
        report = json.loads(run.communicate()[0])

    assert endings(report) == {"a": "accepted"} and report["parts"][0]["files"] == ["notes.txt"]
    assert set(map(caller, team.seen("coder"))) == {"ready"}


def test_a_setup_command_that_fails_is_quoted_and_nobody_is_told_to_start_a_worker(team, workers):
    team.agent("coder", "good work", tools=["write_file"])
    workers.start("one", words=["--setup", "echo No such package; exit 3"])

    ran = workers.fleet("run", "Take notes.", "--agent", "coder", "--wait", "11")

    assert ran.code == 2 and "exited 3.\nNo such package\nMend it and restart the worker. To go on" in ran.err
    assert "Start one with" not in ran.err.partition("refused")[2] and team.seen("coder") == []


def test_a_starting_command_that_cannot_run_the_tests_on_merged_files_says_so_and_keeps_the_work(
    team, workers
):
    def script(seen):
        until(lambda: len(team.seen("coder")) > 1)
        return turns([call("write_file", path=tagged(seen, "task"), content="Notes.\n")], "good work")(seen)

    write(team.workspace, {"requirements.txt": "rarelib\n", "test_it.py": TEST})
    team.agent("coder", script, tools=["write_file"], rubric=RUBRIC)
    team.plans(part("a", "coder", "a.txt"), part("b", "coder", "b.txt"))
    workers.start("one", words=["--setup", INSTALL])

    ran = workers.fleet("run", "Take notes.")

    assert ran.code == 2 and "passed on a worker, and is kept" in ran.err
    assert "The dependency rarelib is not installed" in ran.err
    subprocess.run(INSTALL, shell=True, cwd=team.workspace, check=True)
    assert endings(workers.fleet("resume").json) == {"a": "accepted", "b": "accepted"}
    assert len(team.seen("coder")) == 4 and len(list(team.workspace.glob("?.txt"))) == 2

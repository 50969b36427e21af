"""Attempts that outlive their starting command, their worker or their history."""

import json
import signal
import threading

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

import fleet
from tests.support.outside import journaled, poster, until
from tests.support.server import HANG, call
from tests.support.team import by_id, endings, part, tagged
from tests.support.workers import OWN_SETTINGS, QUICK_TO_GIVE_UP, caller, posts, temporal

pytestmark = pytest.mark.heavy


def have_ended(workers):
    return all(workers.status(job) != "RUNNING" for job in workers.jobs())


def test_attempts_go_on_within_the_budget_with_no_starting_command_and_a_plain_resume_collects_them(
    team, workers
):
    starter_is_dead = threading.Event()

    def script(seen):
        starter_is_dead.wait(60)
        if tagged(seen, "task") == "Announce.":
            return [call("post", text="hello")] if seen.turn == 0 else "good work"
        return [call("post", text=f"{tagged(seen, 'task')}{seen.turn}")]

    poster(team, script, limits={"turns": 100})
    team.plans(part("a", "poster", "Announce."), part("b", "poster", "b"), part("c", "poster", "c"))
    team.settings(model={"api_key_env": "MODEL_KEY", "settings": {"max_tokens": 100}})
    workers.start("one")
    with workers.started("run", "Do it.", "--approve", "post", "--budget", "tokens=6000"):
        until(lambda: len(team.seen("poster")) == 3 and len(journaled(team, "handover")) == 6)
    starter_is_dead.set()
    until(lambda: have_ended(workers))
    made, posted = len(team.server.seen), posts(workers)
    assert {"hello", "b1", "c1"} <= set(posted) and len(team.seen("eval-grader")) == 1
    workers.processes["one"].kill()
    with pytest.raises(fleet.FleetError, match="Only `fleet resume` can collect it"):
        fleet.load_home(team.home).resume()

    report = team.fleet("resume", "--json", "--budget", "tokens=1", env=OWN_SETTINGS).json

    assert endings(report) == {"a": "accepted", "b": "budget", "c": "budget"}
    assert len(team.server.seen) == made == report["usage"]["calls"]
    assert 3000 < report["usage"]["input_tokens"] + report["usage"]["output_tokens"] <= 6000
    assert not (team.home / "posts.txt").exists()


def test_a_worker_that_wakes_after_it_was_given_up_makes_no_external_call(team, workers):
    frozen = []

    def script(seen):
        if not frozen:
            frozen.append(workers.processes[caller(seen)])
            frozen[0].send_signal(signal.SIGSTOP)
            return [call("post", text="from the zombie")]
        if seen.turn == 0:
            frozen[0].send_signal(signal.SIGCONT)
            until(lambda: not list(workers.home(caller(team.seen("poster")[0])).glob("tmp/*/run/copies/*")))
            return [call("post", text="hello")]
        return "good work"

    poster(team, script)
    workers.start("one", "two")

    ran = workers.fleet("run", "Announce.", "--agent", "poster", "--approve", "post", env=QUICK_TO_GIVE_UP)

    assert endings(ran.json) == {"a": "accepted"} and posts(workers) == ["hello"]
    assert "zombie" not in json.dumps(journaled(team, "model"))


def test_ctrl_c_stops_the_attempts_and_one_whose_history_is_lost_is_not_made_again(team, workers):
    poster(team, lambda seen: HANG if seen.turn else [call("post", text="hello")])
    workers.start("one")

    with workers.started("run", "Announce.", "--agent", "poster", "--approve", "post") as run:
        until(lambda: len(team.seen("poster")) == 2)
        [job] = workers.jobs()

        async def page(client):
            handle = client.get_workflow_handle(job)
            metadata = await handle.query("__temporal_workflow_metadata")
            return await (await handle.describe()).static_summary(), metadata.current_details

        summary, details = workers.ask(page)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130

    assert summary == f"poster on part a of run {job.split('/')[1]}"
    assert details == "`after part-a/attempt-1/turn-1/call-1`"
    assert (
        workers.status(job) == "TERMINATED" and len(journaled(team, "tool") + journaled(team, "outside")) == 1
    )

    with workers.started("resume"):
        until(
            lambda: (
                len(team.seen("poster")) == 3
                and journaled(team, "handover")[-1]["value"]["state"] == "started"
            )
        )
    execution = WorkflowExecution(workflow_id=workers.jobs()[1])
    request = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
    workers.ask(lambda client: client.workflow_service.delete_workflow_execution(request))
    until(lambda: temporal(workers.address, "workflow", "describe", "-w", workers.jobs()[1]).returncode)
    ended = by_id(workers.fleet("resume").json)["a"]

    assert ended["reason"] == "agent_error" and "may have made external calls" in ended["detail"]
    assert posts(workers) == ["hello"] and len(team.seen("poster")) == 3

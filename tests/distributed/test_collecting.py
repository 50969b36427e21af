"""What the starting command takes from a worker. The test plays the worker, and needs no Temporal server."""

import asyncio
import json
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from fleet.config import load_home
from fleet.distributed.codec import ContentCodec
from fleet.distributed.dispatcher import Dispatcher
from fleet.distributed.executor import RemoteExecutor
from fleet.distributed.mirror import Pack
from fleet.distributed.requirements import requirements_of
from fleet.distributed.storage import FileStore
from fleet.distributed.workflows import Note
from fleet.runtime import execution
from fleet.runtime.assembly import RunCallbacks
from fleet.store.secrets import Secrets
from fleet.types.errors import Reason
from fleet.types.outcomes import Part
from fleet.types.run_request import RunRequest
from fleet.workspace.blobs import blob_name
from tests.support.team import by_id

CONTENT = b"new\n"
STATE = {"blob": blob_name(CONTENT), "mode": "file"}


def result(**made):
    return {"made": {"made": made, "packs": [asdict(Pack((STATE["blob"],), (len(CONTENT),)))]}}


def passed(path, before=None):
    verdict = {"rubric": "any", "criteria": [], "summary": ""}
    return result(verdict=verdict, patch=[{"path": path, "before": before, "after": STATE}])


def step(key, kind, **value):
    return {"step": {"entry": {"key": key, "kind": kind, "value": value}}}


def asks(name):
    return result(approvals=[{"id": name, "part": "a", "agent": "writer", "tool": "t", "arguments": {}}])


async def run_with_a_worker_that_sends(team, *messages, watch=lambda event: None):
    async def nothing(*words, **options):
        pass

    async def history(job):
        for position, message in enumerate(messages, 1):
            content = json.dumps({"value": {"events": [], **message}}).encode()
            yield position, Note("result" if "made" in message else "progress"), content

    handle = SimpleNamespace(terminate=nothing)
    client = SimpleNamespace(namespace="", start_workflow=nothing, get_workflow_handle=lambda job: handle)
    queue = SimpleNamespace(client=client, codec=ContentCodec(""), name="", address="", messages=history)
    home, store = load_home(team.home, {}), FileStore(queue, str(team.home / "store"), {})
    await store.put(CONTENT)
    dispatcher = Dispatcher(
        queue, store, requirements_of(home, None, False), Secrets.of(home), print, 300, 20
    )
    request = RunRequest("Write.", str(team.workspace), (Part("a", "writer", "Write."),))
    return (await execution.start(home, request, RunCallbacks(watch), RemoteExecutor(dispatcher))).to_json()


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (passed("docs/new.txt"), None),
        (passed("../outside.txt"), "protected or outside"),
        (passed("docs/.env"), "protected or outside"),
        (passed("src/new.txt"), "may write only to docs/**"),
        (passed("docs/new.txt", before=STATE), "not of the files that it was given"),
        (step("part-b", "part"), "is not this attempt's"),
        (step("part-a/attempt-1/other/intent", "intent"), "is not this attempt's"),
        (step("part-a/attempt-1/passed", "checks"), "is not this attempt's"),
        (step("part-a/attempt-1/passed", "passed"), "is not this attempt's"),
        (step("mcp/any", "part"), "is not this attempt's"),
        (step("calls/any/start-1", "action", part="b"), "is not this attempt's"),
        (asks("../../outside"), "only letters and digits"),
    ],
)
def test_only_what_the_attempt_may_do_is_taken_from_a_worker(team, message, why):
    team.agent("writer", tools={"write_file": {"paths": ["docs/**"]}})

    ended = by_id(asyncio.run(run_with_a_worker_that_sends(team, message)))["a"]

    written = [path.read_bytes() for path in team.workspace.rglob("*") if path.is_file()]
    if why is None:
        assert (ended["status"], written) == ("accepted", [CONTENT])
    else:
        assert (ended["reason"], written) == (Reason.AGENT_ERROR, []) and why in ended["detail"]


def test_a_key_that_a_worker_does_not_know_for_one_is_kept_out_of_progress(team):
    (team.home / ".env").write_text("OTHER_KEY=key-of-the-starter\n")
    notice, events = {"events": [["notice", {"text": "key-of-the-starter"}]]}, []

    asyncio.run(run_with_a_worker_that_sends(team, notice, result(), watch=events.append))

    assert {each.data["text"] for each in events if each.kind == "notice"} == {"[redacted:OTHER_KEY]"}

"""What the starting command takes from a worker. The test plays the worker, and needs no Temporal server."""

import asyncio
import contextlib
import hashlib
from types import SimpleNamespace

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.config import load_home
from fleet.distributed.channel import ChannelClosed, JobChannel, batches, unpacked
from fleet.distributed.executor import RemoteExecutor
from fleet.distributed.listener import open_listener
from fleet.runtime import execution
from fleet.runtime.assembly import RunCallbacks
from fleet.types.errors import FleetError, Reason
from fleet.types.outcomes import Part
from fleet.types.run_request import RunRequest
from tests.support.team import by_id

CONTENT = b"new\n"
STATE = {"blob": hashlib.sha256(CONTENT).hexdigest(), "mode": "file"}


def proof(ticket, **changed):
    token, pin = changed.get("token", ticket.token), changed.get("pin", ticket.pin)
    return {"headers": {"Authorization": f"Bearer {token}"}, "ssl": aiohttp.Fingerprint(bytes.fromhex(pin))}


def passed(path, before=None):
    verdict = {"rubric": "any", "criteria": [], "summary": ""}
    return {"made": {"verdict": verdict, "patch": [{"path": path, "before": before, "after": STATE}]}}


def step(key, kind, **value):
    return {"step": {"key": key, "kind": kind, "value": value}}


def asks(name):
    return {
        "made": {"approvals": [{"id": name, "part": "a", "agent": "writer", "tool": "t", "arguments": {}}]}
    }


async def run_with_a_worker_that_sends(team, *messages, watch=lambda event: None):
    async def work(channel):
        await channel.receive()
        await channel.ask({"put": [len(CONTENT)]}, CONTENT)
        for message in messages:
            channel.send(message)
        await asyncio.Future()

    async def hand_over(agent, label, serve):
        with listener.expecting(agent) as (ticket, call):
            async with session.ws_connect(f"{ticket.url}/job", **proof(ticket)) as socket:
                channel = JobChannel(socket)
                worker = asyncio.create_task(channel.carry(work(channel)))
                try:
                    return await (await call).channel.carry(serve(call.result()))
                finally:
                    call.result().over.set()
                    with contextlib.suppress(ChannelClosed):
                        await worker

    async with open_listener("127.0.0.1", "", {}) as listener, aiohttp.ClientSession() as session:
        order = RunRequest("Write.", str(team.workspace), (Part("a", "writer", "Write."),))
        crew = RemoteExecutor(SimpleNamespace(hand_over=hand_over), 1)
        report = await execution.start(
            load_home(team.home, {}), order, RunCallbacks(watch), remote_executor=crew
        )
        return report.to_json()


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
    notice, events = {"event": "notice", "data": {"text": "key-of-the-starter"}}, []

    asyncio.run(run_with_a_worker_that_sends(team, notice, {"made": {}}, watch=events.append))

    assert {each.data["text"] for each in events if each.kind == "notice"} == {"[redacted:OTHER_KEY]"}


@pytest.mark.parametrize("listen", ["0.0.0.0:7000", "[::]"])
def test_an_address_that_no_worker_could_call_is_refused(listen):
    with pytest.raises(FleetError, match="cannot call it"):
        asyncio.run(open_listener(listen, "", {}).__aenter__())


def test_a_token_admits_a_worker_once_and_only_behind_its_certificate():
    async def knock():
        async with open_listener("127.0.0.1", "", {}) as listener, aiohttp.ClientSession() as session:
            with listener.expecting("writer") as (ticket, _):
                with pytest.raises(aiohttp.ServerFingerprintMismatch):
                    await session.ws_connect(ticket.url, **proof(ticket, pin="00" * 32))
                with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                    await session.ws_connect(ticket.url, **proof(ticket, token="wrong"))
                await session.ws_connect(ticket.url, **proof(ticket))
                with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                    await session.ws_connect(ticket.url, **proof(ticket))

    asyncio.run(knock())


@given(st.lists(st.binary()))
def test_files_arrive_whole_under_their_hashes(contents):
    arrived = {name: each for batch in batches(contents) for name, each in unpacked(*batch).items()}

    assert arrived == {hashlib.sha256(each).hexdigest(): each for each in contents}

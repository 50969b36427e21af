"""Many calls to a server in trouble."""

import asyncio
import random
import threading
import time
from collections import Counter
from dataclasses import replace

import pytest

from fleet.types.errors import ModelError
from fleet.types.messages import Prompt, Request
from tests.models.wires import CHAT, HELLO, QUICK, ask, error, in_turn, using
from tests.support.server import DROP, HANG, Http


def at_once(count):
    async def work(model):
        calls = (model.complete(Request("", (Prompt(str(number)),))) for number in range(count))
        return await asyncio.gather(*calls, return_exceptions=True)

    return work


def test_no_call_is_lost_when_three_in_ten_fail(serve):
    tries = Counter()

    def script(seen):
        tries[seen.text] += 1
        dice = random.Random(f"{seen.text}/{tries[seen.text]}")
        return dice.choice([Http(429), Http(500), DROP, HANG]) if dice.random() < 0.3 else seen.text

    replies = using(CHAT.spec(serve(script), timeout=0.3), at_once(400), concurrency=32)
    assert [reply.text for reply in replies] == [str(number) for number in range(400)]
    assert tries.total() > 500


def test_a_model_that_stays_down_fails_all_its_callers_together(serve):
    server, notices = serve(lambda _: Http(503)), []
    retry_policy = replace(QUICK, down_after=((8, 0),))
    errors = using(
        CHAT.spec(server), at_once(100), concurrency=4, retry_policy=retry_policy, notify=notices.append
    )
    assert all(isinstance(raised, ModelError) and "is down" in str(raised) for raised in errors)
    assert len(server.seen) < 100
    assert "HTTP 503" in notices[0]


def test_a_model_that_was_down_is_tried_again_after_a_rest(serve):
    server = serve(in_turn(Http(503), Http(503), "back"))

    async def work(model):
        with pytest.raises(ModelError, match="is down"):
            await model.complete(HELLO)
        await asyncio.sleep(0.5)
        return await model.complete(HELLO)

    assert (
        using(CHAT.spec(server), work, retry_policy=replace(QUICK, down_after=((2, 0),), rest=0.5)).text
        == "back"
    )


def test_calls_that_fail_together_are_not_an_outage(serve):
    together, failed = threading.Barrier(10), set()

    def script(seen):
        if seen.text in failed:
            return "ok"
        failed.add(seen.text)
        together.wait(30)
        return Http(500)

    replies = using(CHAT.spec(serve(script)), at_once(10), retry_policy=replace(QUICK, down_after=((2, 0),)))
    assert [reply.text for reply in replies] == ["ok"] * 10


def test_retry_after_holds_back_the_other_calls_too(serve):
    times, answer = [], in_turn(error(429, "slow down", {"Retry-After": "0.3"}), "ok")
    server = serve(lambda seen: times.append(time.monotonic()) or answer(seen))
    using(CHAT.spec(server), at_once(3), concurrency=1)
    assert len(times) == 4
    assert times[1] - times[0] >= 0.3


def test_a_retry_after_of_hours_fails_at_once(serve):
    with pytest.raises(ModelError, match="wait of 7200 s"):
        ask(CHAT.spec(serve(lambda _: Http(429, headers={"Retry-After": "7200"}))))


@pytest.mark.parametrize("retries", [0, 2])
def test_the_models_retries_bound_its_tries(serve, retries):
    server = serve(lambda _: Http(500))
    with pytest.raises(ModelError, match=f"failed {retries + 1} time"):
        ask(CHAT.spec(server, retries=retries))
    assert len(server.seen) == retries + 1


@pytest.mark.parametrize("concurrency", [3, 120])
def test_calls_in_flight_reach_the_concurrency_and_never_pass_it(serve, concurrency):
    together, flying, counts = threading.Barrier(concurrency), set(), []

    def script(seen):
        flying.add(seen.text)
        counts.append(len(flying))
        together.wait(30)
        flying.remove(seen.text)
        return "ok"

    using(CHAT.spec(serve(script), retries=0), at_once(2 * concurrency), concurrency=concurrency)
    assert max(counts) == concurrency

"""Streams in each protocol: split, cut, damaged, slow, refused, and as odd servers write them."""

import asyncio
import contextlib
import itertools
import json
import random
import re
import time
from dataclasses import replace

import pytest

from fleet.models import CallContext
from fleet.models.errors import RequestError
from fleet.models.protocols.chat_stream import ChatAssembler
from fleet.models.protocols.native.streams import AnthropicAssembler, GoogleAssembler, ResponsesAssembler
from fleet.models.transport.retry import RetryPolicy
from fleet.types.errors import ModelUnavailable
from fleet.types.messages import ModelSpec
from tests.models.wires import (
    ANTHROPIC,
    CHAT,
    HELLO,
    OPENAI,
    QUICK,
    WIRES,
    WITH_TOOL,
    ask,
    error,
    in_turn,
    using,
)
from tests.support.server import DROP, HANG, Http, Stream, event

TEXT = 'Né 😀 "so"\n\ndata: [DONE]\u2028 on'
ARGUMENTS = {"score": 3, "why": "é😀\n" * 3}
ASSEMBLERS = {
    None: ChatAssembler,
    "openai": ResponsesAssembler,
    "anthropic": AnthropicAssembler,
    "google": GoogleAssembler,
}
pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")


@pytest.fixture(params=WIRES, ids=lambda wire: wire.provider or "chat")
def wire(request):
    return request.param


def full_reply(wire):
    arguments = json.dumps(ARGUMENTS) if wire in (CHAT, OPENAI) else ARGUMENTS
    return wire.reply(TEXT, calls=[("a", arguments), ("b", arguments)], signature="c2lnbmVk")


def events_of(answer):
    return list(answer.events(answer.body))


def raw_stream(wire, dice):
    """With the line ends, comments and unescaped characters that the standard allows."""
    raw = b": hello\n\n" + b"".join(events_of(full_reply(wire)))
    raw = raw.replace(rb"N\u00e9", "Né".encode()).replace(rb"\u2028", "\u2028".encode())
    return raw.replace(b"\n", dice.choice([b"\n", b"\r\n", b"\r"]))


def split(raw, dice):
    cuts = sorted({0, len(raw), *dice.sample(range(len(raw)), min(len(raw), dice.choice([1, 8, 60])))})
    return [raw[start:end] for start, end in itertools.pairwise(cuts)]


def damaged(raw, dice):
    """Cut short, or with a byte that no stream can hold, or with any byte changed outside the JSON."""
    at, how = dice.randrange(len(raw)), dice.randrange(3)
    if how == 0:
        return raw[:at]
    if how == 2:
        starts = [found.end() for found in re.finditer(rb"[\r\n](?=data: )", raw)]
        at = dice.choice(starts) + dice.randrange(-2, 6)
    byte = dice.choice(b"\x00\x1b\xff\xc0") if how == 1 else dice.choice(b":\n\r x{d\x80")
    return raw[:at] + bytes([byte]) + raw[at + 1 :]


def assembled(wire, pieces):
    assembler = ASSEMBLERS[wire.provider]()
    for piece in pieces:
        if not assembler.done:
            assembler.feed(piece)
    return json.loads(assembler.finish()) | {"usage": None}  # It may follow the reply, and can be estimated.


def test_a_stream_split_cut_or_damaged_anywhere_gives_the_whole_reply_or_a_fault(wire):
    whole, faults = assembled(wire, events_of(full_reply(wire))), 0
    for seed in range(600):
        dice = random.Random(seed)
        raw = raw_stream(wire, dice)
        assert assembled(wire, split(raw, dice)) == whole, seed
        try:
            assert assembled(wire, split(damaged(raw, dice), dice)) == whole, seed
        except RequestError:
            faults += 1
    assert faults > 300


def test_over_http_a_damaged_stream_gives_the_whole_reply_or_a_retry(serve, wire):
    dice, waiting = random.Random(1), [replace(full_reply(wire), events=None)]
    server = serve(lambda _: waiting.pop() if waiting else Stream(split(raw_stream(wire, dice), dice)))

    async def work(model):
        unstreamed = await model.complete(WITH_TOOL)
        assert (unstreamed.text, [call.arguments for call in unstreamed.calls]) == (TEXT, [ARGUMENTS] * 2)
        for _ in range(25):
            pieces = split(damaged(raw_stream(wire, dice), dice), dice)
            waiting.append(Stream([*pieces, dice.choice([b"", DROP])]))
            reply = await model.complete(WITH_TOOL)
            assert (reply.text, reply.calls, reply.finish) == (unstreamed.text, unstreamed.calls, "stop")
            assert "c2lnbmVk" in str(reply.opaque)

    using(wire.spec(server), work)
    assert len(server.seen) > 40


@contextlib.contextmanager
def losses():
    """The usage of each try that is lost."""
    lost = []

    async def note(_, usage):
        lost.append(usage)

    with CallContext(on_lost=note).calling():
        yield lost


def slowly(pieces, pause):
    for piece in pieces:
        time.sleep(pause)
        yield piece


def test_a_reply_may_take_longer_than_the_timeout_while_it_keeps_coming(serve):
    pieces = [*[b": keep-alive\n\n"] * 6, *events_of(CHAT.reply("one two three"))]
    server = serve(lambda _: Stream(slowly(pieces, 0.1)))
    assert ask(CHAT.spec(server, timeout=0.6, retries=0)).text == "one two three"


def test_keep_alives_alone_do_not_hold_a_call_for_ever(serve):
    server = serve(lambda _: Stream(slowly(itertools.repeat(b": keep-alive\n\n"), 0.01)))
    with pytest.raises(ModelUnavailable, match="no answer in"):
        ask(CHAT.spec(server, timeout=0.1, retries=0))


@pytest.mark.parametrize("ending", [DROP, b"", event({"error": {"message": "Overloaded"}}), b"data: {"])
def test_a_stream_that_breaks_is_retried_and_what_came_is_counted(serve, wire, ending):
    start = events_of(wire.reply("x" * 1200))[: 3 if wire.provider == "google" else -3]
    server = serve(in_turn(Stream([*start, ending]), wire.reply("ok")))
    with losses() as lost:
        reply = ask(wire.spec(server))
    assert (reply.text, reply.usage.estimated) == ("ok", False)
    assert [(each.output_tokens > 180, each.input_tokens > 0, each.estimated) for each in lost] == [
        (True,) * 3
    ]
    assert all(seen.wants_stream for seen in server.seen)


def test_a_stream_that_stalls_is_given_up(serve):
    server = serve(lambda _: Stream([*events_of(CHAT.reply("one two"))[:2], HANG]))
    with pytest.raises(ModelUnavailable, match=r"the reply stalled for 0.4 s"):
        ask(CHAT.spec(server, timeout=0.4, retries=0))


def test_an_error_before_any_reply_costs_nothing(serve, wire):
    refusals = Http(503), DROP, Stream([event({"error": {"message": "Overloaded"}})])
    with losses() as lost:
        ask(wire.spec(serve(in_turn(*refusals, wire.reply("ok")))))
    assert lost == []


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Your organization must be verified to stream this model"),
        error(501, "Streaming is not supported"),
    ],
)
def test_a_server_that_refuses_streams_is_asked_without_from_then_on(serve, wire, refusal):
    server = serve(lambda seen: refusal if seen.wants_stream else wire.reply("ok"))

    async def twice(model):
        return [(await model.complete(HELLO)).text for _ in range(2)]

    assert using(wire.spec(server), twice) == ["ok", "ok"]
    assert [seen.wants_stream for seen in server.seen] == [True, False, False]
    assert "stream_options" not in server.seen[-1].body


def test_streaming_can_be_turned_off(serve, wire):
    server = serve(lambda _: wire.reply("ok"))
    assert ask(wire.spec(server, settings={"stream": False})).text == "ok"
    assert not server.seen[0].wants_stream and "stream_options" not in server.seen[0].body


def test_rejected_stream_options_do_not_cost_the_stream(serve):
    complaint = Http(422, {"detail": [{"msg": "Extra inputs", "loc": ["body", "stream_options"]}]})
    server = serve(lambda seen: complaint if "stream_options" in seen.body else "ok")
    assert ask(CHAT.spec(server)).text == "ok" and server.seen[1].wants_stream


def test_a_stream_that_ends_with_no_finish_reason_is_not_trusted(serve):
    part = Stream([event({"choices": [{"delta": {"content": "wh"}}]}), b"data: [DONE]\n\n"])
    assert ask(CHAT.spec(serve(lambda seen: part if seen.wants_stream else "whole"))).text == "whole"


def test_a_server_that_damages_every_stream_is_asked_without(serve):
    server = serve(lambda seen: Stream([b"data: {oops}\n\n"]) if seen.wants_stream else "whole")
    assert ask(CHAT.spec(server)).text == "whole"
    assert [seen.wants_stream for seen in server.seen] == [True, True, True, False]


def test_a_body_is_known_by_its_start_and_not_by_its_label(serve):
    reply, bom = CHAT.reply("ok"), b"\xef\xbb\xbf"
    plain = Stream([b"\n", b" ", json.dumps(reply.body).encode()])
    unlabelled = Http(body=bom + b"".join(events_of(reply)).rstrip())
    left_open = Stream([*events_of(reply), HANG])
    for answer in plain, unlabelled, left_open:
        assert ask(CHAT.spec(serve(in_turn(answer)), retries=0)).text == "ok"


def chat_reply(serve, *deltas):
    events = [event({"choices": [{"delta": delta}]}) for delta in deltas]
    ending = event({"choices": [{"finish_reason": "stop"}]})
    return ask(CHAT.spec(serve(lambda _: Stream([*events, ending])), retries=0), WITH_TOOL)


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [
            piece('{"n"', "rate", index=0),
            piece('{"n"', "rate", index=1),
            piece(":1}", index=0),
            piece(":2}", index=1),
        ],
        [piece('{"n":1}', "rate"), piece('{"n":', "rate"), piece("2}")],
        [piece('{"n":1}', "rate", index=0, id="a"), piece({"n": 2}, "rate", index=0, id="b")],
        [
            piece('{"n"', "rate", index=0, id="a"),
            piece(":1}", "rate", index=0, id="a"),
            piece('{"n":2}', "rate", index=1),
        ],
    ],
    ids=["interleaved", "no index", "one index", "repeated name"],
)
def test_tool_calls_are_told_apart_however_a_server_numbers_them(serve, deltas):
    calls = chat_reply(serve, *deltas).calls
    assert [(call.name, call.arguments) for call in calls] == [("rate", {"n": 1}), ("rate", {"n": 2})]


def test_reasoning_and_a_character_that_spans_events_are_joined(serve):
    block = {"type": "reasoning.text", "index": 0, "format": "claude"}
    reply = chat_reply(
        serve,
        {"role": "assistant", "reasoning": "Hm", "reasoning_details": [{**block, "text": "Hm"}]},
        {"role": "assistant", "reasoning": "m.", "reasoning_details": [{**block, "text": "m."}]},
        {"reasoning": None, "reasoning_details": [{**block, "signature": "s"}], "content": "\ud83d"},
        {"reasoning_details": [], "content": [{"type": "text", "text": "\ude00"}]},
    )
    assert reply.text == "😀"
    assert reply.opaque == {
        "reasoning": "Hmm.",
        "reasoning_details": [{**block, "text": "Hmm.", "signature": "s"}],
    }


def test_anthropics_cache_counts_come_from_the_start_of_its_stream(serve):
    answer = ANTHROPIC.reply("ok")
    answer.body["usage"] |= {"cache_read_input_tokens": 100}
    with (caller := CallContext()).calling():
        used = ask(ANTHROPIC.spec(serve(lambda _: answer))).usage
    assert (used.input_tokens, used.output_tokens, caller.cached_tokens, caller.streamed) == (
        111,
        7,
        100,
        True,
    )


# The default times, a thousand times shorter but for those that a test must not reach.
SCALED = replace(
    QUICK, first_byte=RetryPolicy().first_byte / 1000, hung_after=RetryPolicy().hung_after / 1000
)


def remote(server):
    """A model on another machine, as far as Fleet can tell: the scripted server is its proxy."""
    return {"spec": ModelSpec(None, "m", "http://model.invalid/v1"), "env": {"HTTP_PROXY": server.origin}}


@pytest.mark.parametrize("answer", [HANG, Stream([HANG])], ids=["no headers", "no body"])
def test_a_remote_server_that_only_hangs_is_down_after_two_waits(serve, answer):
    default = RetryPolicy()
    assert default.hung_after <= 2 * default.first_byte < 180 - default.longest_wait
    with losses() as lost, pytest.raises(ModelUnavailable, match=r"is down.*no answer in 0.08 s"):
        ask(**remote(serve(lambda _: answer)), retry_policy=SCALED)
    assert len(lost) == 2


def test_a_server_on_this_machine_may_take_long_to_start(serve):
    server = serve(lambda _: time.sleep(0.3) or "ok")
    assert ask(CHAT.spec(server, retries=0), retry_policy=SCALED).text == "ok"


def test_a_remote_model_may_think_for_long_once_its_stream_has_begun(serve):
    first, *rest = events_of(CHAT.reply("ok"))
    server = serve(lambda _: Stream(itertools.chain([first], slowly([b"".join(rest)], 0.8))))
    assert ask(**remote(server), retry_policy=replace(SCALED, first_byte=0.5, retries=0)).text == "ok"


def test_a_server_that_streams_to_one_caller_is_not_down_for_hanging_on_another(serve):
    hangs, more = in_turn(HANG, HANG, "late"), event({"choices": [{"delta": {"content": "x"}}]})
    long = Stream(slowly([*[more] * 50, *events_of(CHAT.reply("."))], 0.02))
    server = serve(lambda seen: hangs(seen) if seen.tools else long)

    async def both(model):
        return await asyncio.gather(model.complete(HELLO), model.complete(WITH_TOOL))

    retry_policy = replace(SCALED, first_byte=0.4, hung_after=0.7)
    assert using(**remote(server), work=both, retry_policy=retry_policy)[1].text == "late"

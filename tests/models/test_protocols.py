"""What real servers send, through each of the four protocols."""

import json
from dataclasses import replace

import pytest

from fleet.models import ContextOverflow
from fleet.types.errors import ModelError
from fleet.types.messages import Price, Prompt, Request, Usage
from tests.models.wires import (
    ANTHROPIC,
    CHAT,
    GOOGLE,
    HELLO,
    KEY,
    OPENAI,
    SCHEMA,
    WIRES,
    WITH_TOOL,
    ask,
    continued,
    error,
    in_turn,
    using,
)
from tests.support.server import DROP, HANG, Http

SIGNATURE = "c2lnbmVkIHRob3VnaHQh"
DEEP = pytest.param('{"a":' * 400 + "1" + "}" * 400, id="deep")
# Google's arguments are a typed object on the wire; broken ones come as a finish reason.
with_arguments_as_text = pytest.mark.parametrize(
    "wire", [CHAT, OPENAI, ANTHROPIC], ids=lambda wire: wire.name
)
pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")


@pytest.fixture(params=WIRES, ids=lambda wire: wire.provider or "chat")
def wire(request):
    return request.param


def two_turns(serve, wire, first, content="done"):
    """The first reply, and the request that a fresh process then makes from the journal."""
    server = serve(in_turn(first, wire.reply("ok")))
    reply = ask(wire.spec(server), WITH_TOOL)
    assert ask(wire.spec(server), continued(WITH_TOOL, reply, content)).text == "ok"
    return reply, server.seen[1]


def test_text_comes_back_unaltered_with_its_usage_and_cost(serve, wire):
    text = "Use <think> and </think> or <thinking>é</thinking> as tags."
    server = serve(lambda _: wire.reply(text))
    reply = ask(wire.spec(server, price=Price(1e6, 2e6)))
    assert (reply.text, reply.finish, reply.usage) == (text, "stop", Usage(1, 11, 7, 25.0))
    assert b"Be brief." in server.seen[0].raw
    assert server.seen[0].path.count("/v1") == 1


def test_only_the_given_environment_supplies_a_key(serve, wire, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "MY_KEY"):
        monkeypatch.setenv(name, "stray")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-other: stray")
    server = serve(lambda _: wire.reply("ok"))
    ask(wire.spec(server))
    assert KEY in str(server.seen[0].headers)
    assert "stray" not in str(server.seen[0])


@pytest.mark.parametrize("given", ["", None, "same"])
def test_blank_null_and_repeated_call_ids_are_replaced(serve, wire, given):
    reply, sent = two_turns(serve, wire, wire.reply(calls=[(given, {"score": 1}), (given, {"score": 2})]))
    assert [call.arguments for call in reply.calls] == [{"score": 1}, {"score": 2}]
    assert [call.id for call in reply.calls] == (
        ["same", "call00001"] if given else ["call00001", "call00002"]
    )
    assert all(sent.raw.count(f'"{call.id}"'.encode()) == 2 for call in reply.calls)


@pytest.mark.parametrize(("given", "read"), [('{"score": 1}', {"score": 1}), (None, {}), ("", {})])
@with_arguments_as_text
def test_arguments_are_read_as_text_or_null(serve, wire, given, read):
    reply, _ = two_turns(serve, wire, wire.reply(calls=[("a", given)]))
    assert (reply.calls[0].arguments, reply.calls[0].broken) == (read, None)


@pytest.mark.parametrize("given", ['{"score": oops', "[1]", '{"score": NaN}', DEEP])
@with_arguments_as_text
def test_broken_arguments_are_marked_and_never_sent_back(serve, wire, given):
    reply, sent = two_turns(serve, wire, wire.reply(calls=[("a", given)]))
    assert reply.calls[0].broken
    assert reply.calls[0].arguments == {}
    assert json.dumps(given)[1:-1].encode() not in sent.raw


def test_a_reply_cut_at_the_token_limit_carries_no_calls(serve, wire):
    reply, _ = two_turns(serve, wire, wire.reply("I will", calls=[("a", {"score": 1})], finish="length"))
    assert (reply.finish, reply.calls, reply.usage.output_tokens) == ("length", (), 7)


@pytest.mark.parametrize("calls", [[], [("a", {})]])
def test_no_empty_text_is_sent_in_the_history(serve, wire, calls):
    _, sent = two_turns(serve, wire, wire.reply("", calls=calls), content="")
    assert '""' not in json.dumps(sent.body[wire.history])


def test_a_thought_signature_goes_back_after_a_resume(serve, wire):
    _, sent = two_turns(serve, wire, wire.reply(calls=[("a", {})], signature=SIGNATURE))
    assert SIGNATURE.encode() in sent.raw


@pytest.mark.parametrize(("wire", "blocks"), [(ANTHROPIC, "content"), (GOOGLE, "parts")])
def test_the_results_of_parallel_calls_share_one_message(serve, wire, blocks):
    _, sent = two_turns(serve, wire, wire.reply(calls=[("a", {}), ("b", {})]))
    assert [len(message[blocks]) for message in sent.body[wire.history]] == [1, 2, 2]


def test_each_turn_repeats_the_earlier_prompt_exactly(serve, wire):
    server = serve(lambda _: wire.reply("So.", calls=[("", {"b": 1, "a": 2})], signature=SIGNATURE))

    async def loop(model):
        request = WITH_TOOL
        for _ in range(3):
            request = continued(request, await model.complete(request))

    using(wire.spec(server), loop)
    # Anthropic's cache mark moves to the newest block, and is no part of what is cached.
    unmarked = lambda fields: {key: value for key, value in fields.items() if key != "cache_control"}  # noqa: E731
    earlier, later = (json.loads(seen.raw, object_hook=unmarked) for seen in server.seen[1:])
    later[wire.history] = later[wire.history][: len(earlier[wire.history])]
    assert json.dumps(later) == json.dumps(earlier)


def test_anthropic_gets_cache_marks_on_tools_system_and_the_last_message(serve):
    _, sent = two_turns(serve, ANTHROPIC, ANTHROPIC.reply(calls=[("a", {})]))
    marked = [sent.body["tools"][-1], sent.body["system"][-1], sent.messages[-1]["content"][-1]]
    assert all(block["cache_control"]["type"] == "ephemeral" for block in marked)


@pytest.mark.parametrize("usage", [None, (11, None), (None, 7)])
def test_missing_usage_is_estimated_and_marked(serve, wire, usage):
    used = ask(wire.spec(serve(lambda _: wire.reply("x" * 400, usage=usage)))).usage
    sent, received = usage or (None, None)
    assert (used.estimated, used.output_tokens, used.usd) == (True, received or 100, None)
    assert used.input_tokens == sent if sent else used.input_tokens > 0


def test_rejected_schema_mode_is_given_up_once_for_all_calls(serve, wire):
    field = wire.schema_field.encode()
    server = serve(lambda seen: error(400, "Invalid argument") if field in seen.raw else wire.reply("{}"))

    async def twice(model):
        return [(await model.complete(replace(HELLO, schema=SCHEMA))).text for _ in range(2)]

    assert using(wire.spec(server), twice) == ["{}", "{}"]
    assert [field in seen.raw for seen in server.seen] == [True, False, False]


def test_rejected_bounds_are_left_out_of_tools(serve, wire):
    complaint = error(400, "For 'integer' type, properties maximum, minimum are not supported")
    server = serve(lambda seen: complaint if b'"maximum"' in seen.raw else wire.reply("ok"))
    assert ask(wire.spec(server), WITH_TOOL).text == "ok"
    assert b'"score"' in server.seen[-1].raw


@pytest.mark.parametrize(("setting", "value"), [("temperature", 0.375), ("max_tokens", 54321)])
@pytest.mark.parametrize("wire", [CHAT, OPENAI, GOOGLE], ids=lambda wire: wire.name)
def test_a_rejected_setting_is_dropped_and_the_user_told(serve, wire, setting, value):
    complaint = error(400, f"Unsupported parameter: '{setting}'")
    server = serve(lambda seen: complaint if str(value).encode() in seen.raw else wire.reply("ok"))
    spec = replace(wire.spec(server, settings={setting: value}), name=wire.name.replace("gpt-5", "gpt-4o"))
    notices = []
    assert ask(spec, notify=notices.append).text == "ok"
    assert len(server.seen) == 2
    assert setting in notices[0]


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Failed to call a function.", code="tool_use_failed"),
        error(500, "error parsing tool call: x"),
    ],
)
def test_an_error_about_the_models_tool_call_is_its_slip(serve, wire, answer):
    server = serve(lambda _: answer)
    assert ask(wire.spec(server), WITH_TOOL).finish == "malformed"
    assert len(server.seen) == 1


def test_a_token_limit_that_anthropic_rejects_gives_way_to_the_default(serve):
    server = serve(in_turn(error(400, "max_tokens: 54321 > 32000, the most allowed"), ANTHROPIC.reply("ok")))
    assert ask(ANTHROPIC.spec(server, settings={"max_tokens": 54321})).text == "ok"
    assert [(seen.body["max_tokens"], seen.body["stream"]) for seen in server.seen] == [
        (54321, True),
        (16000, True),
    ]


def test_googles_malformed_call_is_the_models_slip(serve):
    server = serve(lambda _: GOOGLE.reply(finish="MALFORMED_FUNCTION_CALL"))
    assert ask(GOOGLE.spec(server), WITH_TOOL).finish == "malformed"


def test_transient_errors_are_retried_and_cost_nothing(serve, wire):
    faults = [
        error(429, "slow down"),
        Http(500),
        error(529, "overloaded"),
        DROP,
        Http(200, "<html>"),
        Http(200, {}),
    ]
    server = serve(in_turn(*faults, wire.reply("ok")))
    reply = ask(wire.spec(server))
    assert (reply.text, reply.usage.calls, len(server.seen)) == ("ok", 1, 7)


def test_a_hung_call_times_out(serve, wire):
    with pytest.raises(ModelError, match=r"failed 2 times: no answer in 0.05 s"):
        ask(wire.spec(serve(lambda _: HANG), timeout=0.05, retries=1))


@pytest.mark.parametrize(
    "answer",
    [
        error(401, f"Incorrect API key provided: {KEY}, or sk-test-****cdef"),
        error(404, "no such model"),
        error(402, "Insufficient Balance"),
        error(429, "You exceeded your current quota", code="insufficient_quota"),
        error(400, "Your credit balance is too low"),
        error(400, "API key not valid. Please pass a valid API key."),
    ],
)
def test_a_bad_key_name_or_balance_is_not_retried(serve, wire, answer):
    server = serve(lambda _: answer)
    with pytest.raises(ModelError, match=f"{wire.name}.*MY_KEY") as raised:
        ask(wire.spec(server))
    assert len(server.seen) == 1
    assert "sk-test" not in str(raised.value)
    assert "cdef" not in str(raised.value)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([{"error": {"message": "bad field"}}], "bad field"),
        ("<html><style>p {}</style><h1>Bad\n gateway</h1></html>", "Bad gateway"),
        (b"", "no explanation"),
    ],
)
def test_any_error_body_gives_a_readable_error(serve, wire, body, words):
    with pytest.raises(ModelError, match=rf"HTTP 400: {words}\.$"):
        ask(wire.spec(serve(lambda _: Http(400, body))))


def test_a_refusal_is_reported_and_not_retried(serve, wire):
    server = serve(in_turn(wire.reply(finish="refused"), error(400, "Blocked", code="content_filter")))
    assert [ask(wire.spec(server)).finish for _ in range(2)] == ["refused", "refused"]
    assert len(server.seen) == 2


@pytest.mark.parametrize(("counted", "finish"), [(2048, "prompt_cut"), (9000, "stop")])
def test_a_dropped_start_of_the_prompt_is_noticed(serve, wire, counted, finish):
    server = serve(lambda _: wire.reply("5", usage=(counted, 1)))
    assert ask(wire.spec(server), Request("", (Prompt("lengthy words " * 4000),))).finish == finish


def test_a_prompt_that_is_too_long_raises_overflow(serve, wire):
    server = serve(lambda _: error(400, "prompt is too long: 210000 tokens > 200000 maximum"))
    with pytest.raises(ContextOverflow):
        ask(wire.spec(server))


def test_a_reply_past_the_size_limit_is_refused(serve, wire):
    server = serve(lambda _: Http(200, b" " * 8_000_001))
    with pytest.raises(ModelError, match="limit of 8 MB"):
        ask(wire.spec(server))
    assert len(server.seen) == 1


def test_half_a_character_stops_neither_a_request_nor_the_journal(serve, wire):
    reply, _ = two_turns(serve, wire, wire.reply("a\ud83d", calls=[("a", {})]), content="b\udcff")
    assert reply.text == "a?"


def test_a_chat_server_named_as_openai_gets_advice(serve):
    with pytest.raises(ModelError, match="name no provider"):
        ask(OPENAI.spec(serve(lambda _: CHAT.reply("ok"))))

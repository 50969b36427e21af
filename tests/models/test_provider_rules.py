"""Rules that providers document for their requests, each played by a scripted server."""

from dataclasses import replace

import pytest

from fleet.models import ContextOverflow, worst_case_usage
from fleet.models.address import address_of
from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec, Prompt, Reply, Request
from tests.models.wires import (
    ANTHROPIC,
    CHAT,
    GOOGLE,
    HELLO,
    OPENAI,
    WITH_TOOL,
    ask,
    continued,
    error,
    in_turn,
    using,
)
from tests.support.server import Http, call
from tests.support.team import turns

CHECKED = {"checks": [{"contains": "good"}]}
pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")


def named(provider, server, name="m", **fields):
    return ModelSpec(provider, name, server.url, "MY_KEY", **fields)


def limits_sent(server, spec, count):
    async def work(model):
        for _ in range(count):
            await model.complete(HELLO)

    using(spec, work)
    return [seen.body.get("max_tokens") for seen in server.seen]


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("fireworks", [16_000, 32_000, 64_000, 128_000, 128_000]),
        ("together", [16_000, 32_000]),
        ("anthropic", [32_000, 64_000]),
        (None, [None, 16_000]),
    ],
)
def test_the_reply_limit_has_a_default_and_rises_after_each_cut(serve, provider, sent):
    wire = ANTHROPIC if provider == "anthropic" else CHAT
    server = serve(lambda _: wire.reply("so", finish="length"))
    spec = named(provider, server, wire.name)
    assert limits_sent(server, spec, len(sent)) == sent
    assert worst_case_usage(spec, 0).output_tokens == (sent[0] or 16_000)


def test_the_users_own_limit_is_never_raised(serve):
    server = serve(lambda _: CHAT.reply("so", finish="length"))
    assert limits_sent(server, named("together", server, settings={"max_tokens": 50}), 2) == [50, 50]


@pytest.mark.parametrize(
    ("words", "sent"),
    [
        ("max_tokens must be at most 4096", [16_000, 8000, 4000, 4000]),
        ("The context length is 8192, but `inputs` + `max_new_tokens` is more", [16_000, 8000, 4000] * 2),
    ],
)
def test_a_default_limit_that_is_too_large_is_lowered(serve, words, sent):
    server = serve(lambda seen: error(400, words) if seen.body["max_tokens"] > 4096 else "ok")
    assert limits_sent(server, named("together", server), 2) == sent


def test_a_long_write_succeeds_on_a_server_that_stops_short_unless_given_a_limit(team):
    def script(seen):
        if "max_tokens" not in seen.body:
            return CHAT.reply("I will", finish="length", usage=(50, 2048))
        return "good" if seen.results else [call("write_file", path="long.txt", content="word " * 3000)]

    team.agent("writer", script, tools=["write_file"], rubric=CHECKED)
    assert team.run("--agent", "writer").json["parts"][0]["files"] == ["long.txt"]


def test_a_part_whose_replies_are_all_cut_is_parked_with_the_limits_name(team):
    team.agent("writer", CHAT.reply("I will", finish="length", usage=(50, 2048)), limits={"attempts": 1})
    assert "(max_tokens), after 2,048 tokens" in team.run("--agent", "writer").json["parts"][0]["detail"]


def test_a_request_too_large_for_the_rate_limit_is_not_retried(serve):
    server = serve(lambda _: error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"))
    with pytest.raises(ContextOverflow, match="Limit 30000"):
        ask(OPENAI.spec(server))
    assert len(server.seen) == 1


@pytest.mark.parametrize(("name", "marked"), [("anthropic/claude-sonnet-5.5", True), ("openai/gpt-5", False)])
def test_claude_through_openrouter_is_asked_to_cache(serve, name, marked):
    server = serve(lambda _: "ok")
    ask(named("openrouter", server, name))
    assert server.seen[0].body.get("cache_control") == ({"type": "ephemeral"} if marked else None)


STALE = error(
    400,
    "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different "
    "conversation.",
)


def after_thinking(serve, wire, script, **fields):
    first = wire.reply(calls=[("a", {})], signature="c2lnbmVk")
    server = serve(lambda seen: script(seen) if seen.turn else first)
    spec = replace(wire.spec(server, **fields), name="claude-sonnet-5-5")
    assert ask(spec, continued(WITH_TOOL, ask(spec, WITH_TOOL))).text == "ok"
    return server.seen[-1]


@pytest.mark.parametrize("settings", [{}, {"thinking": {"type": "adaptive", "display": "summarized"}}])
def test_anthropic_is_asked_to_drop_thinking_that_it_finds_stale(serve, settings):
    script = lambda seen: ANTHROPIC.reply("ok") if b"drop_block" in seen.raw else STALE  # noqa: E731
    sent = after_thinking(serve, ANTHROPIC, script, settings=settings)
    binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert sent.body["thinking"] == {"type": "adaptive", **settings.get("thinking", {}), **binding}
    assert "thinking-binding-controls" in sent.headers["anthropic-beta"]


def test_stale_thinking_is_left_out_behind_a_gateway(serve):
    after_thinking(serve, CHAT, lambda seen: STALE if b"c2lnbmVk" in seen.raw else "ok")


@pytest.mark.parametrize("rejected", [[None], [None, ""]])
def test_a_server_that_wants_reasoning_on_every_turn_gets_it_after_a_cut_reply(serve, rejected):
    def script(seen):
        given = [each.get("reasoning_content") for each in seen.messages if each["role"] == "assistant"]
        words = "The `reasoning_content` in the thinking mode must be passed back to the API."
        return error(400, words) if set(given) & set(rejected) else "ok"

    history = Reply("So.", opaque={"reasoning_content": "Hm."}), Prompt("Go"), Reply("cut"), Prompt("Again")
    server = serve(script)
    assert ask(CHAT.spec(server), replace(WITH_TOOL, messages=(Prompt("Hi"), *history))).text == "ok"
    assert all(seen.messages[2]["reasoning_content"] == "Hm." for seen in server.seen)


@pytest.mark.parametrize(
    ("wire", "settings", "sent"),
    [
        (OPENAI, {"reasoning_effort": "low"}, b'"effort":"low"'),
        (OPENAI, {"max_output_tokens": 777}, b'"max_output_tokens":777'),
        (OPENAI, {"reasoning": {"effort": "high"}}, b'"reasoning":{"effort":"high"}'),
        (OPENAI, {"brand_new": 1}, b'"brand_new":1'),
        (ANTHROPIC, {"max_completion_tokens": 777}, b'"max_tokens":777'),
        (ANTHROPIC, {"reasoning_effort": "low"}, b'"thinking":{'),
        (ANTHROPIC, {"stop": ["END"]}, b'"stop_sequences":["END"]'),
        (GOOGLE, {"max_output_tokens": 777}, b'"maxOutputTokens":777'),
        (GOOGLE, {"reasoning_effort": "low"}, b'"thinkingConfig"'),
    ],
)
def test_a_setting_is_sent_under_the_name_that_people_know(serve, wire, settings, sent):
    server = serve(lambda _: wire.reply("ok"))
    ask(wire.spec(server, settings=settings))
    assert sent in server.seen[0].raw.replace(b" ", b"")


def test_a_misspelt_setting_is_reported(serve):
    server, notices = serve(in_turn(error(400, "Unknown parameter: 'temprature'"), OPENAI.reply("ok"))), []
    ask(OPENAI.spec(server, settings={"temprature": 0}), notify=notices.append)
    assert "temprature" in notices[0] and "temprature" not in server.seen[1].body


def test_googles_key_may_have_either_name():
    spec = ModelSpec("google", "gemini")
    assert address_of(spec, {"GEMINI_API_KEY": "b", "GOOGLE_API_KEY": ""}).key == "b"
    assert address_of(spec, {"GEMINI_API_KEY": "b", "GOOGLE_API_KEY": "a"}).key == "a"
    with pytest.raises(FleetError, match="GOOGLE_API_KEY or GEMINI_API_KEY"):
        address_of(spec, {})
    with pytest.raises(FleetError, match="set MY_KEY in"):
        address_of(replace(spec, api_key_env="MY_KEY"), {"GEMINI_API_KEY": "b"})


def test_nothing_runs_from_a_reply_that_failed_its_schema(serve):
    server = serve(lambda _: ANTHROPIC.reply(calls=[("a", {})], finish="schema_enforcement_failed"))
    reply = ask(ANTHROPIC.spec(server), WITH_TOOL)
    assert (reply.finish, reply.calls) == ("malformed", ())


def ollama(serve, window, answer="ok", loaded=False):
    """It lists the model only once a request has loaded it."""

    def script(seen):
        if seen.method == "POST":
            return answer(seen) if callable(answer) else answer
        listed = window and (loaded or asked(server))
        assert seen.path == "/api/ps"
        return Http(body={"models": [{"name": "m:latest", "context_length": window}] if listed else []})

    server = serve(script)
    return server


def asked(server):
    return [seen for seen in server.seen if seen.method == "POST"]


LONG = Request("", (Prompt("word " * 5000),))


@pytest.mark.parametrize(("window", "loaded", "tries"), [(4096, True, 0), (4096, False, 1), (None, False, 1)])
def test_no_reply_is_used_to_a_prompt_that_ollama_would_cut(serve, window, loaded, tries):
    server = ollama(serve, window, loaded=loaded)
    with pytest.raises(ContextOverflow, match=r"4,096.*OLLAMA_CONTEXT_LENGTH"):
        ask(named("ollama", server, context=window and 100_000), LONG)
    assert len(asked(server)) == tries


@pytest.mark.parametrize(("window", "whole"), [(65536, True), (4096, False)])
def test_a_conversation_keeps_to_the_window_that_ollama_reports(serve, team, window, whole):
    (team.workspace / "notes.txt").write_text("A line of the notes, long enough.\n" * 400)
    server = ollama(serve, window, turns([call("read_file", path="notes.txt")], "good"))
    model = {"provider": "ollama", "name": "m", "base_url": server.url}
    team.agent("writer", tools=["read_file"], rubric=CHECKED, model=model)
    ran = team.run("--agent", "writer")
    assert ran.code == 0 and ran.err.count("OLLAMA_CONTEXT_LENGTH") == (not whole)
    assert (asked(server)[1].results[0].count("A line") == 400) is whole
    assert len(asked(server)) == 2 and len(server.seen) == 4

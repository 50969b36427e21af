"""What only Chat Completions servers do."""

import contextlib
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.models.errors import RequestError
from fleet.models.protocols.chat import MessageCache, read_reply, write_request
from fleet.models.tokens import Tokens
from fleet.types.errors import ModelError
from fleet.types.messages import ModelSpec
from tests.models.wires import CHAT, HELLO, SCHEMA, WITH_TOOL, ask, chat, continued, error, in_turn
from tests.support.server import Http


def turn(message, **body):
    return {"choices": [{"message": message}], **body}


def after(message):
    return continued(WITH_TOOL, read_reply(turn(message), WITH_TOOL)[0])


def written(request):
    return json.loads(write_request(request, {}, frozenset(), MessageCache()))["messages"]


CALLING = {"tool_calls": [{"id": "a", "function": {"name": "rate", "arguments": {}}}]}


@pytest.mark.parametrize("rejected", [[None], [""], [None, ""]])
def test_a_turn_with_no_text_takes_the_form_that_the_server_accepts(serve, rejected):
    complaint = error(400, "messages[2].content is invalid")
    server = serve(lambda seen: complaint if seen.messages[2]["content"] in rejected else "ok")
    assert ask(CHAT.spec(server), after(CALLING)).text == "ok"


def test_opaque_fields_of_a_turn_and_of_a_call_go_back_as_they_came():
    signed = {**CALLING["tool_calls"][0], "extra_content": {"google": {"thought_signature": "s"}}}
    sent = written(after({"reasoning_content": "", "tool_calls": [signed]}))[2]
    assert sent["reasoning_content"] == ""
    assert sent["tool_calls"][0]["extra_content"] == signed["extra_content"]


def test_a_server_that_rejects_its_own_field_does_not_get_it_back(serve):
    complaint = error(400, "property 'reasoning' is unsupported")
    server = serve(lambda seen: complaint if "reasoning" in seen.messages[2] else "ok")
    assert ask(CHAT.spec(server), after({**CALLING, "reasoning": "Hm."})).text == "ok"


def test_max_tokens_is_renamed_for_a_server_that_asks(serve):
    server = serve(in_turn(error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'."), "ok"))
    ask(CHAT.spec(server, settings={"max_tokens": 9}))
    assert (server.seen[1].body["max_completion_tokens"], "max_tokens" in server.seen[1].body) == (9, False)


def test_rejected_bounds_cost_the_bounds_and_not_schema_mode(serve):
    server = serve(in_turn(error(400, "response_format: 'minimum' is not permitted"), "{}"))
    ask(CHAT.spec(server), replace(HELLO, schema=SCHEMA))
    sent = server.seen[1].body["response_format"]["json_schema"]["schema"]
    assert sent["properties"] == {"score": {"type": "integer"}}


def test_schema_mode_is_not_asked_for_beside_tools(serve):
    server = serve(lambda _: "{}")
    ask(CHAT.spec(server), replace(WITH_TOOL, schema=SCHEMA))
    assert (server.seen[0].tools, "response_format" in server.seen[0].body) == (["rate"], False)


def test_an_error_sent_with_status_200_is_read_by_its_code(serve):
    server = serve(in_turn(error(200, "busy", code=502), chat(finish="error"), error(200, "none", code=402)))
    with pytest.raises(ModelError, match="Add credit"):
        ask(CHAT.spec(server))
    assert len(server.seen) == 3


def test_content_in_parts_is_joined_without_the_thinking():
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "a"}, "b"]
    assert read_reply(turn({"content": parts}), HELLO)[0].text == "ab"


def test_a_refusal_field_gives_the_cause():
    reply, _ = read_reply(turn({"refusal": "I can't."}), HELLO)
    assert (reply.finish, reply.text) == ("refused", "I can't.")


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 10, "total_tokens": 14}, Tokens(10, 4)),
        ({"completion_tokens": 4, "total_tokens": 14, "prompt_tokens": None}, Tokens(10, 4)),
        ({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 50}, Tokens(10, 40)),
        ({"prompt_tokens": 10, "prompt_cache_hit_tokens": 8}, Tokens(10, 0, 8)),
        ({"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 90}}, Tokens(100, 0, 90)),
        ({"prompt_tokens": -1, "completion_tokens": "many"}, Tokens()),
    ],
)
def test_usage_is_read_from_what_is_there(usage, tokens):
    assert read_reply(turn({"content": "x"}, usage=usage), HELLO)[1] == tokens


def test_a_bare_base_url_is_sent_no_key(serve):
    server = serve(lambda _: "ok")
    ask(ModelSpec(None, "m", server.url), env={"OPENAI_API_KEY": "stray"})
    assert "authorization" not in server.seen[0].headers


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_a_base_url_is_taken_as_people_write_it(serve, ending):
    server = serve(lambda _: "ok")
    ask(ModelSpec(None, "m", f"{server.url}{ending}?api-version=1"))
    assert server.seen[0].path == "/v1/chat/completions?api-version=1"


def test_a_redirect_is_reported_and_not_followed(serve):
    other = serve(lambda _: "ok")
    with pytest.raises(ModelError, match=f"redirects to {other.url}"):
        ask(CHAT.spec(serve(lambda _: Http(307, headers={"Location": other.url}))))
    assert not other.seen


FIELDS = st.sampled_from(["content", "tool_calls", "function", "name", "arguments", "id", "text", "refusal"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner),
    max_leaves=12,
)


@given(ANYTHING, ANYTHING)
def test_a_reply_of_any_shape_is_a_fault_or_makes_a_sound_history(message, usage):
    with contextlib.suppress(RequestError):
        reply, _ = read_reply(turn(message, usage=usage), HELLO)
        calls = written(continued(HELLO, reply))[2].get("tool_calls", [])
        assert len({call["id"] for call in calls} - {""}) == len(reply.calls)
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)

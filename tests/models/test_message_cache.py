"""Writing only what a turn adds gives the request that writing it all would."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.models.protocols.chat import MessageCache, write_request
from fleet.models.protocols.request_fallbacks import NULL_CONTENT
from fleet.types.messages import Prompt, Reply, Request, ToolCall, ToolResult, ToolResults

MESSAGES = st.sampled_from(
    [
        Prompt("Count."),
        Reply(calls=(ToolCall("1", "add", {"n": 1}),)),
        ToolResults((ToolResult("1", "add", "1"), ToolResult("2", "add", "2"))),
    ]
)
TURNS = st.tuples(st.lists(MESSAGES, max_size=3), st.sampled_from([frozenset(), frozenset({NULL_CONTENT})]))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(TURNS, min_size=2, max_size=5))
def test_a_history_that_grows_is_cut_or_is_replaced_is_written_as_if_afresh(turns):
    transcript = MessageCache()
    for messages, without in turns:
        request = Request("Be brief.", tuple(messages))
        afresh = write_request(request, {}, without, MessageCache())
        assert write_request(request, {}, without, transcript) == afresh

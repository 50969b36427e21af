"""Reading error responses."""

import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.models.address import Address
from fleet.models.faults import Kind, http_fault
from tests.models.wires import KEY


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "This model's maximum context length is 4096 tokens; lower max_tokens", Kind.OVERFLOW),
        (400, "the request exceeds the available context size", Kind.OVERFLOW),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)", Kind.OVERFLOW),
        (413, "", Kind.OVERFLOW),
        (429, "Too many tokens, please wait", Kind.TRANSIENT),
        (429, "You exceeded your current quota, please check your plan and billing details", Kind.TRANSIENT),
        (500, "context deadline exceeded", Kind.TRANSIENT),
        (500, "Failed to parse tool call arguments as JSON", Kind.MALFORMED),
        (400, "Invalid tool_call_id", Kind.REJECTED),
        (403, "Your input was flagged", Kind.REFUSED),
        (405, "", Kind.FATAL),
    ],
)
def test_an_error_is_known_by_its_words_and_status(status, words, kind):
    assert http_fault(status, words, {}).kind is kind


def test_retry_after_is_read_as_a_date_or_from_the_body_and_nonsense_is_ignored():
    date = formatdate(time.time() + 1000, usegmt=True)
    assert 900 < http_fault(429, "", {"Retry-After": date}).retry_after <= 1000
    assert http_fault(429, '{"error": {"details": [{"retryDelay": "7s"}]}}', {}).retry_after == 7
    assert http_fault(429, "", {"Retry-After": "nan"}).retry_after is None


@given(st.integers(0, 1100) | st.integers(470, 500), st.integers(300, 599))
def test_no_part_of_the_key_survives_wherever_the_body_is_cut(padding, status):
    address = Address("m", "chat", "http://me:password@model.invalid", "MY_KEY", KEY)
    words = str(address.error(http_fault(status, f"{'x' * padding} {KEY}", {})))
    assert "sk-" not in words
    assert "password" not in words
    assert len(words) < 700

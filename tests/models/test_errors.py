"""Reading error responses."""

import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.models.address import Address
from fleet.models.errors import ErrorKind, http_error
from tests.models.wires import KEY


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "This model's maximum context length is 4096 tokens; lower max_tokens", ErrorKind.OVERFLOW),
        (400, "the request exceeds the available context size", ErrorKind.OVERFLOW),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (8)",
            ErrorKind.OVERFLOW,
        ),
        (413, "", ErrorKind.OVERFLOW),
        (429, "Too many tokens, please wait", ErrorKind.TRANSIENT),
        (
            429,
            "You exceeded your current quota, please check your plan and billing details",
            ErrorKind.TRANSIENT,
        ),
        (500, "context deadline exceeded", ErrorKind.TRANSIENT),
        (500, "Failed to parse tool call arguments as JSON", ErrorKind.MALFORMED),
        (400, "Invalid tool_call_id", ErrorKind.REJECTED),
        (403, "Your input was flagged", ErrorKind.REFUSED),
        (405, "", ErrorKind.FATAL),
    ],
)
def test_an_error_is_known_by_its_words_and_status(status, words, kind):
    assert http_error(status, words, {}).kind is kind


def test_retry_after_is_read_as_a_date_or_from_the_body_and_nonsense_is_ignored():
    date = formatdate(time.time() + 1000, usegmt=True)
    assert 900 < http_error(429, "", {"Retry-After": date}).retry_after <= 1000
    assert http_error(429, '{"error": {"details": [{"retryDelay": "7s"}]}}', {}).retry_after == 7
    assert http_error(429, "", {"Retry-After": "nan"}).retry_after is None


@given(st.integers(0, 1100) | st.integers(470, 500), st.integers(300, 599))
def test_no_part_of_the_key_survives_wherever_the_body_is_cut(padding, status):
    address = Address("m", "chat", "http://me:password@model.invalid", "MY_KEY", KEY)
    words = str(address.error(http_error(status, f"{'x' * padding} {KEY}", {})))
    assert "sk-" not in words
    assert "password" not in words
    assert len(words) < 700

"""Quotations against the sources that an agent opened."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleet.types.work import Source

SOURCES = (
    Source(
        "notes.md",
        "The cache is **not** flushed on\n  restart — it can't be. "
        "Call `flush()` first, and wait 1.5 seconds.\n"
        'We call this "the slow path" in the [user guide](guide.md). 缓存不会在重启时清空。',
    ),
    Source("other.md", "Backups run every night at two."),
)


@pytest.mark.parametrize(
    "output",
    [
        'It says "The cache is not flushed on restart".',
        "It says “the cache is not flushed on restart - it can’t be,” and more.",
        '"The cache is not flushed … Call `flush()` first" and "Backups run every night"',
        '"The cache is not [...] wait 1.5 seconds"',
        "> The cache is not\n> flushed on restart\n> — notes.md",
        "> Backups run every night at two.\n>\n> — other.md",
        '- > "Backups run every night" (other.md, line 1)',
        "> Backups run every night at two. [1]",
        "“We call this “the slow path” in the user guide”",
        "\"We call this 'the slow path' in the user guide\"",
        'On a 27" screen, run `echo "made up words here"`: "Backups run every night"',
        '```\n> not a quotation\nx = "nor is this one"\n```\r\n"Backups run every night"',
        '"Backups run every night"\n```py\nx = "in a fence that never closes"',
        "文中说“不会在重启时清空”。",
        json.dumps({"answer": 'It says "Backups run every night"'}),
    ],
)
def test_a_real_quotation_stands(check, output):
    result = check("quotes_in_sources", True, output, sources=SOURCES)
    assert result.held, result.detail


@pytest.mark.parametrize(
    "output",
    [
        '"The cache is flushed on restart"',
        '"flushed on restart — it can"',
        '"and wait 1"',
        '"and wait 15 seconds"',
        '"ackups run every night"',
        '"wait 1.5 seconds … The cache is not"',
        '"The cache is not … run every night"',
        '"cache … is … flushed"',
        '"Backups run every night" and “they never ever fail”',
        '"Backups run every night" and "they never\n\never fail"',
        '"Backups run every night" and "never"',
        "> Backups run every night — and never fail",
        "> Backups run every night\n>\n> They never fail",
    ],
)
def test_changed_or_invented_words_do_not_stand(check, output):
    result = check("quotes_in_sources", True, output, sources=SOURCES)
    assert not result.held
    assert result.detail.startswith("in no source")


@pytest.mark.parametrize("output", ["No marks.", '"The cache"', '"..."', '`"Backups run every night"`', ">"])
def test_an_output_needs_a_quotation_of_some_length(check, output):
    result = check("quotes_in_sources", True, output, sources=SOURCES)
    assert not result.held
    assert result.detail.startswith("there is no quotation")


def test_a_quotation_from_nothing_opened_does_not_stand(check):
    result = check("quotes_in_sources", True, '"Backups run every night"')
    assert not result.held
    assert "Sources opened: none" in result.detail


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("abcé", min_size=1, max_size=4), min_size=3, max_size=12), st.data())
def test_any_spacing_is_forgiven_and_any_changed_word_is_not(check, words, data):
    sources = (Source("s", data.draw(st.sampled_from([" ", "\r\n", "\u00a0", " \t"])).join(words)),)
    assert check("quotes_in_sources", True, f'"{" ".join(words)}"', sources=sources).held
    words[data.draw(st.integers(0, len(words) - 1))] += "x"
    assert not check("quotes_in_sources", True, f'"{" ".join(words)}"', sources=sources).held

"""What is known of a model before any call: its key, extra, price and window."""

import sys

import pytest

from fleet.models import ModelPool
from fleet.models.prices import cost
from fleet.models.tokens import Tokens
from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec, Price
from tests.support.command import run_command

URL = "http://model.invalid/v1"
CLAUDE = ModelSpec("anthropic", "claude-sonnet-4-5")


def models(**env):
    return ModelPool(env, 4, print)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (ModelSpec("deepseek", "m"), "set DEEPSEEK_API_KEY"),
        (ModelSpec(None, "m", URL, "BLANK"), "set BLANK"),
        (ModelSpec(None, "m", URL, "TORN"), "TORN holds a character"),
        (ModelSpec(None, "m", "localhost:8080"), "base_url must look like"),
        (ModelSpec(None, "m", "http://localhost:port"), "base_url must look like"),
        (ModelSpec("nobody", "m"), "unknown provider"),
    ],
)
def test_preflight_says_what_to_set(spec, words, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "not in the given environment")
    with pytest.raises(FleetError, match=words):
        models(BLANK=" ", TORN="a\nb").preflight(spec)


def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(FleetError, match=r"pip install .+\[anthropic\]"):
        models(ANTHROPIC_API_KEY="k").preflight(CLAUDE)


def test_nothing_heavy_is_imported_before_the_first_call(tmp_path):
    program = """
import sys
from fleet.types.messages import ModelSpec
from fleet.models import ModelPool
models = ModelPool({"K": "k"}, 1, print)
for provider in (None, "openai", "anthropic", "google"):
    spec = ModelSpec(provider, "m", "http://model.invalid", "K")
    models.preflight(spec), models.get(spec), models.priced(spec), models.window(spec)
print(sorted({"aiohttp", "pydantic_ai", "genai_prices", "openai", "google.genai"} & sys.modules.keys()))
"""
    assert run_command([sys.executable, "-c", program], tmp_path).out == "[]\n"


@pytest.mark.parametrize(
    ("spec", "priced"),
    [
        (CLAUDE, True),
        (ModelSpec("deepseek", "deepseek-v4-pro"), True),
        (ModelSpec("xai", "grok-3"), True),
        (ModelSpec("local", ""), True),
        (ModelSpec("ollama", "qwen3"), True),
        (ModelSpec(None, "m", URL, price=Price(0, 0)), True),
        (ModelSpec("ollama", "gpt-oss:120b-cloud"), False),
        (ModelSpec("deepseek", "unheard-of"), False),
        (ModelSpec("anthropic", CLAUDE.name, URL), False),
        (ModelSpec(None, "gpt-4o", URL), False),
    ],
    ids=str,
)
def test_a_price_is_known_only_when_listed_given_or_local(spec, priced):
    assert models().priced(spec) is priced


def test_cached_tokens_are_priced_at_their_own_rates():
    read, plain, written = (cost(CLAUDE, Tokens(1000, 0, *cache)) for cache in [(1000, 0), (0, 0), (0, 1000)])
    assert (read, plain, written) == pytest.approx((0.0003, 0.003, 0.00375))


def test_a_window_is_given_or_listed_or_unknown():
    assert models().window(ModelSpec(None, "m", URL, context=4096)) == 4096
    assert models().window(ModelSpec("openai", "gpt-4o")) == 128_000
    assert models().window(ModelSpec(None, "gpt-4o", URL)) is None


def test_equal_specs_share_one_model():
    pool = models()
    first, same, other = (pool.get(ModelSpec(None, "m", URL, settings={"seed": n})) for n in (1, 1, 2))
    assert first is same is not other

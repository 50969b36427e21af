"""Fetching, converting and serving a tiny model with the real llama.cpp."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import gguf
import numpy as np
import pytest

from fleet.models import ContextOverflow
from fleet.models.embedded import open_embedded, preflight, window
from fleet.models.embedded.client import LlamaServer
from fleet.models.embedded.convert import ModelMetadata, convert
from fleet.models.embedded.process import ServerProcess
from fleet.models.embedded.prompt_cache import PromptCache
from fleet.models.embedded.settings import DEFAULT_REPO, EmbeddedSettings
from fleet.types.errors import FleetError, ModelError
from fleet.types.messages import ModelSpec, Prompt, Request

PICK = Request("Pick.", (Prompt("A colour."),), schema={"enum": ["red", "blue"]})


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def described(files):
    return ModelMetadata(files["config.json"], files["tokenizer.json"], files["tokenizer_config.json"])


@pytest.fixture
def converted(tiny, tmp_path):
    shards = [tmp_path / name for name in tiny if name.endswith(".safetensors")]
    for shard in shards:
        shard.write_bytes(tiny[shard.name])
    convert(described(tiny), shards, tmp_path / "tiny.gguf", lambda fraction: None)
    return tmp_path / "tiny.gguf"


async def ask(name, env, request=PICK, notes=None):
    spec = ModelSpec("local", str(name), context=512, settings={"threads": 1})
    model = open_embedded(spec, env, (notes if notes is not None else []).append)
    try:
        return await model.complete(request)
    finally:
        await model.aclose()


def test_conversion_keeps_the_weights_and_interleaves_each_heads_halves(converted, weights):
    stored = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(converted).tensors}
    one_head = [row for pair in zip(range(16), range(16, 32), strict=True) for row in pair]
    for name, rows in {"q": one_head + [32 + r for r in one_head], "k": one_head, "v": range(32)}.items():
        original = weights[f"model.layers.0.self_attn.{name}_proj.weight"]
        np.testing.assert_allclose(stored[f"blk.0.attn_{name}.weight"], original[list(rows)], atol=0.005)
    assert len(stored) == len(weights)


@pytest.mark.parametrize(
    ("file", "change", "why"),
    [
        ("config.json", {"model_type": "gpt2"}, 'architecture is "gpt2"'),
        ("config.json", {"rope_scaling": {"factor": 8}}, "scaled positions"),
        ("tokenizer.json", {"pre_tokenizer": None}, "tokenizers"),
        ("tokenizer_config.json", {"chat_template": None}, "no chat template"),
    ],
)
def test_a_model_that_would_convert_wrongly_is_refused(tiny, file, change, why):
    tiny[file] |= change
    with pytest.raises(FleetError, match=f"{why}.*GGUF version"):
        described(tiny).check("acme/tiny")


def test_two_runs_fetch_a_model_once_and_then_need_no_hub(hub, capfd):
    notes = []

    async def together():
        return await asyncio.gather(*(ask("acme/tiny", hub.env, notes=notes) for _ in range(2)))

    first, second = asyncio.run(together())
    assert json.loads(first.text) in ("red", "blue")
    assert (first.usage.calls, first.usage.usd, first.usage.input_tokens > 0) == (1, 0, True)
    assert hub.sent.count("one.safetensors") == 1
    downloading = [note for note in notes if note.startswith("Downloading")]
    assert downloading[0] == "Downloading acme/tiny (0.1 MB). This happens once."
    assert downloading[-1] == "Downloading the model: 100%"
    assert [path.name for path in hub.models.iterdir() if path.suffix != ".lock"] == ["acme--tiny.gguf"]
    hub.files = {}
    assert asyncio.run(ask("acme/tiny", hub.env)) == first == second
    assert capfd.readouterr() == ("", "")


def test_a_sharded_model_is_fetched_from_a_mirror_that_sends_a_bare_404(hub):
    hub.names_errors = False
    assert asyncio.run(ask("acme/tiny", hub.env)).finish == "stop"
    assert "one.safetensors" in hub.sent


def test_a_gguf_repo_gives_its_best_quantization(hub, converted):
    hub.files = {"tiny-Q2_K.gguf": b"worse", "tiny-Q8_0.gguf": converted.read_bytes()}
    assert asyncio.run(ask("acme/tiny", hub.env)).finish == "stop"
    assert "tiny-Q2_K.gguf" not in hub.sent


def test_an_unknown_repo_is_an_error_that_names_it(hub):
    with pytest.raises(ModelError, match=r"cannot fetch acme/absent.*Check the name"):
        asyncio.run(ask("acme/absent", hub.env))


def test_cancelling_a_download_leaves_no_model_and_the_next_run_finishes_it(hub):
    hub.stalls_at = "two.safetensors"

    async def cancel():
        asking = asyncio.create_task(ask("acme/tiny", hub.env))
        while hub.stalls_at not in hub.sent and not asking.done():
            await asyncio.sleep(0.02)
        asking.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asking

    asyncio.run(cancel())
    assert not list(hub.models.glob("*.gguf"))
    hub.stalls_at = None
    assert asyncio.run(ask("acme/tiny", hub.env)).finish == "stop"
    assert hub.sent.count("one.safetensors") == 1


def test_a_prompt_past_the_context_is_an_overflow(converted):
    with pytest.raises(ContextOverflow, match="context of 512"):
        asyncio.run(ask(converted, {}, Request("Read.", (Prompt("word " * 500),))))


def test_a_damaged_file_is_an_error_that_names_it(converted):
    converted.write_bytes(converted.read_bytes()[:5000])
    with pytest.raises(ModelError, match=r"tiny\.gguf"):
        asyncio.run(ask(converted, {}))


def test_the_server_wants_its_key_and_holds_no_providers_key(converted):
    async def knock():
        host = ServerProcess(EmbeddedSettings(str(converted), 512), {"OPENAI_API_KEY": "sk-made-up"}, print)
        server = LlamaServer(await host.start(), "another-key")
        try:
            if sys.platform == "linux":
                assert b"sk-made-up" not in Path(f"/proc/{host._child.pid}/environ").read_bytes()
            await server.send("POST", "/v1/chat/completions", {"messages": []})
        finally:
            await server.aclose()
            await host.stop()

    with pytest.raises(ModelError, match="Invalid API Key"):
        asyncio.run(knock())


def test_the_server_ends_when_fleet_is_killed(converted):
    program = f"""if True:
        import asyncio, os
        from fleet.models.embedded.process import ServerProcess, EmbeddedSettings
        async def main():
            host = ServerProcess(EmbeddedSettings({str(converted)!r}, 512), {{}}, print)
            print(await host.start(), flush=True)
            os.kill(os.getpid(), 9)
        asyncio.run(main())"""
    address = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    with pytest.raises(ConnectionError):
        for _ in range(600):
            socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))).close()
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("/no/such/model.gguf", {}, "cannot read the model file /no/such/model.gguf"),
        (os.path.abspath(__file__), {}, "not in the GGUF format"),
        ("llama", {}, "neither a .gguf file nor a hub repo"),
        ("acme/../../x.gguf", {}, "neither a .gguf file nor a hub repo"),
        ("", {"thread": 2}, "threads"),
        ("", {"threads": 0}, "1 or more"),
    ],
)
def test_a_model_that_cannot_start_is_refused_before_the_run(name, settings, message):
    with pytest.raises(FleetError, match=message):
        preflight(ModelSpec("local", name, settings=settings))


def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(FleetError, match=r"pip install .+\[local\]"):
        preflight(ModelSpec("local", ""))


def test_the_window_is_the_specs_context():
    assert window(ModelSpec("local", "", context=2048)) == 2048


def test_a_prompt_state_is_saved_privately_and_a_damaged_one_changes_nothing(converted, tmp_path):
    env, folder = {"XDG_CACHE_HOME": str(tmp_path / "cache")}, tmp_path / "cache/fleet/prompts"
    first = asyncio.run(ask(converted, env))
    (state,) = folder.iterdir()
    assert folder.stat().st_mode & 0o077 == 0

    assert asyncio.run(ask(converted, env)) == first
    state.write_bytes(b"damaged")
    assert asyncio.run(ask(converted, env)) == first
    assert state.stat().st_size > 100


def test_a_new_process_starts_from_the_saved_prompt_state(converted, tmp_path):
    async def tokens_reused():
        host = ServerProcess(
            EmbeddedSettings(str(converted), 512, 1), {"XDG_CACHE_HOME": str(tmp_path / "cache")}, print
        )
        server = LlamaServer(await host.start(), host.key)
        body = {"messages": [{"role": "system", "content": "Pick a colour."}], "max_tokens": 1}
        try:
            async with PromptCache(host.prompt_cache, converted, server.slot_action).using("Pick a colour."):
                return (await server.send("POST", "/v1/chat/completions", body))["timings"]["cache_n"]
        finally:
            await server.aclose()
            await host.stop()

    assert asyncio.run(tokens_reused()) == 0
    assert asyncio.run(tokens_reused()) >= len("Pick a colour.")


@pytest.mark.parametrize("published", [True, False])
def test_the_default_model_is_the_published_gguf_where_the_hub_serves_it(hub, converted, published):
    hub.repos = {DEFAULT_REPO, *(["ggml-org/SmolLM3-3B-GGUF"] if published else [])}
    hub.files["SmolLM3-Q4_K_M.gguf"] = converted.read_bytes()
    assert asyncio.run(ask("", hub.env)).finish == "stop"
    assert ("SmolLM3-Q4_K_M.gguf" in hub.sent, "one.safetensors" in hub.sent) == (published, not published)

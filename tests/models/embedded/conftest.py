"""A scripted llama.cpp server, and a hub on loopback that holds a tiny model with random weights."""

import asyncio
import hashlib
import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest

from fleet.models.embedded.client import LlamaServer
from fleet.models.embedded.model import RunningModel
from tests.support.server import completion


class Scripted:
    """`script(seen)` may also return a float: the probability of yes."""

    def __init__(self, serve, script):
        self.server = serve(lambda seen: self._with_odds(seen, script(seen)))

    @staticmethod
    def _with_odds(seen, answer):
        if not isinstance(answer, float):
            return answer
        odds = {"yes": answer / 4, " Yes": answer / 4, "no": (1 - answer) / 2, "The": 0.5}
        response = completion(seen, "yes")
        top = [{"token": token, "logprob": math.log(each)} for token, each in odds.items()]
        response.body["choices"][0]["logprobs"] = {"content": [{"top_logprobs": top}]}
        return response

    def answers(self, *requests):
        async def ask():
            server = LlamaServer(self.server.origin, "a-key")
            try:
                model = RunningModel(server)
                return [await model.complete(request) for request in requests]
            finally:
                await server.aclose()

        return asyncio.run(ask())


@pytest.fixture
def scripted(serve):
    return lambda script: Scripted(serve, script)


@pytest.fixture(scope="session")
def weights():
    shapes = {"model.embed_tokens": (260, 64), "model.norm": (64,)}
    layer = {"input_layernorm": (64,), "post_attention_layernorm": (64,)}
    layer |= {f"self_attn.{x}_proj": (32 if x in "kv" else 64, 64) for x in "qkvo"}
    layer |= {f"mlp.{x}_proj": (64, 64) for x in ("gate", "up", "down")}
    shapes |= {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    return {f"{name}.weight": random.normal(0, 0.1, shape).astype("<f4") for name, shape in shapes.items()}


def safetensors(tensors):
    header, body = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        data = (values.view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(body), len(body + data)]}
        body += data
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


@pytest.fixture
def tiny(weights):
    """The files of a repo, with its weights in two shards."""
    vocab = [*gguf.vocab.bytes_to_unicode().values(), "ab"]
    shards = {"one.safetensors": list(weights)[:4], "two.safetensors": list(weights)[4:]}
    sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": 260, "max_position_embeddings": 512}
    heads = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
    return {
        "config.json": {"model_type": "llama", "rms_norm_eps": 1e-5, **sizes, **heads},
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "model": {"type": "BPE", "vocab": {t: n for n, t in enumerate(vocab)}, "merges": [["a", "b"]]},
            "added_tokens": [{"id": 257, "content": "<|end|>", "special": True}],
        },
        "tokenizer_config.json": {
            "eos_token": "<|end|>",
            "chat_template": "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}",
        },
        "model.safetensors.index.json": {"weight_map": {n: file for file, ns in shards.items() for n in ns}},
        **{file: safetensors({name: weights[name] for name in names}) for file, names in shards.items()},
    }


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, name = self.server.files, self.path.partition("/resolve/")[2].partition("/")[2]
        is_known = any(f"/{repo}/" in self.path for repo in self.server.repos)
        if self.path.startswith("/api/models/acme/tiny/tree"):
            found = [{"type": "file", "path": path, "size": 1, "oid": "0"} for path in files]
        else:
            found = files.get(name) if is_known else None
        body = found if isinstance(found, bytes) else json.dumps(found).encode()
        self.send_response(404 if found is None else 200)
        if found is None and self.server.names_errors:
            self.send_header("X-Error-Code", "EntryNotFound" if is_known else "RepoNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return name, body

    def do_GET(self):
        name, body = self.do_HEAD()
        self.server.sent.append(name)
        if name == self.server.stalls_at:
            self.server.stopping.wait()
        else:
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tiny, tmp_path):
    """Serves `files` as the repo acme/tiny. `env` points Fleet at it, and at an empty cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.files, server.sent, server.stalls_at, server.stopping = tiny, [], None, threading.Event()
    server.repos, server.names_errors = {"acme/tiny"}, True
    server.models = tmp_path / "cache/fleet/models"
    server.env = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "hf"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "no_proxy": "127.0.0.1",
    }
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.stopping.set()
    server.shutdown()
    server.server_close()

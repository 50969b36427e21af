"""Goals against real servers on loopback: llama.cpp with a tiny real model, and LiteLLM in front of it.

So small a model is a poor grader, so these tests ask for a whole verdict, and not for a pass.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sysconfig
import time
import urllib.request
from pathlib import Path

import pytest

from fleet.models.embedded.settings import EmbeddedSettings
from fleet.types.messages import ModelSpec
from tests.support.files import write
from tests.support.images import PNG
from tests.support.outside import until

pytestmark = pytest.mark.heavy

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sk-for-this-proxy-only"
WEATHER = '''
from fleet import tool

@tool(effect="read")
def weather(city: str) -> str:
    """Get the weather in a city."""
    return "foggy"
'''


def installed(program):
    return (
        shutil.which(program)
        or shutil.which(program, path=sysconfig.get_path("scripts"))
        or pytest.skip(f"needs {program}")
    )


@contextlib.contextmanager
def listening(words, health, folder, env=()):
    """Start a server on a free port, with none of this process's settings, and give its `base_url`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    origin, log = f"http://127.0.0.1:{port}", folder / "log"
    command = [*words, "--host", "127.0.0.1", "--port", str(port)]
    env = {"HOME": str(folder), "PATH": os.defpath, **dict(env)}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(OSError), direct.open(origin + health, timeout=5):
            return True
        time.sleep(0.2)
        return False

    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=out) as process,
    ):
        try:
            until(is_ready, seconds=300)
            yield f"{origin}/v1"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    program = installed("llama-server")
    from fleet.models.embedded.fetch import fetch

    weights = fetch(MODEL, EmbeddedSettings.of(ModelSpec("local", MODEL)).weights(os.environ), print)
    template = Path(__file__).with_name("tools_template.jinja")
    words = [
        program,
        "-m",
        weights,
        "--jinja",
        "--chat-template-file",
        template,
        "-t",
        "1",
        "-c",
        "4096",
        "-np",
        "1",
    ]
    with listening(words, "/health", tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture(scope="module")
def litellm(llama_cpp, tmp_path_factory):
    program, folder = installed("litellm"), tmp_path_factory.mktemp("litellm")
    upstream = {"model": "hosted_vllm/tiny", "api_base": llama_cpp, "api_key": "none"}
    config = {
        "model_list": [{"model_name": "tiny", "litellm_params": upstream}],
        "general_settings": {"master_key": KEY},
        "router_settings": {"num_retries": 0},
    }
    write(folder, {"config.yaml": json.dumps(config)})
    # It must reach nothing but llama.cpp: no price list, no telemetry and no cloud's metadata service.
    offline = (
        "LITELLM_LOCAL_MODEL_COST_MAP",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
        "LITELLM_LOCAL_BLOG_POSTS",
        "LITELLM_LOCAL_AUTOROUTER_PRESETS",
        "LITELLM_LOCAL_POLICY_TEMPLATES",
        "LITELLM_TELEMETRY_DISABLED",
        "AWS_EC2_METADATA_DISABLED",
        "NO_GCE_CHECK",
    )
    words = [program, "--config", "config.yaml"]
    with listening(words, "/health/liveliness", folder, dict.fromkeys(offline, "true")) as url:
        yield url


@pytest.fixture(params=["llama_cpp", "litellm"])
def real(request, team, monkeypatch):
    monkeypatch.setenv("PROXY_KEY", KEY)
    model = {"name": "tiny", "base_url": request.getfixturevalue(request.param), "api_key_env": "PROXY_KEY"}
    team.settings(model={**model, "settings": {"temperature": 0, "max_tokens": 120}})
    team.agent(
        "writer",
        tools=["weather"],
        rubric={"criteria": {"answers": "It says what the weather is."}},
        files={"tools/weather.py": WEATHER},
        limits={"attempts": 1, "turns": 3},
    )
    team.agent("eval-grader", files={"instructions.md": "You grade work."})
    return team


def test_a_goal_calls_its_tool_and_is_graded(real):
    ran = real.run("--agent", "writer", goal="What is the weather in Lima?")
    [part] = ran.json["parts"]
    assert part["reason"] in (None, "failed_grading"), part["detail"]
    assert "foggy" in (part["output"] or ran.json["parked"][0]["last_output"])
    assert [each["name"] for each in part["verdict"]["criteria"]] == ["answers"]
    assert (ran.json["usage"]["calls"], ran.json["usage"]["estimated"]) == (3, False)


def test_the_doctor_finds_that_replies_stream_and_prompts_are_cached(real):
    found = {each["name"]: each for each in real.fleet("doctor", "--live", "--json").json["findings"]}
    for probe in ("tool call", "tool result", "structured reply", "streaming", "usage"):
        assert found[f"tiny, {probe}"]["status"] == "ready", found[f"tiny, {probe}"]
    assert "were read from its cache" in found["tiny, cache"]["details"][0]


def test_an_image_gets_a_clear_error_from_a_model_that_takes_none(real):
    write(real.workspace, {"shot.png": PNG})
    [part] = real.run("--agent", "writer", "--attach", "shot.png").json["parts"]
    assert part["reason"] == "model_error" and "tiny does not take images" in part["detail"]

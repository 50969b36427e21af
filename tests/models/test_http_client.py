"""Proxies, certificates and reused connections."""

import shutil
import ssl
import subprocess

import pytest

from fleet.models.transport.http_client import proxy_for
from fleet.types.errors import ModelError
from fleet.types.messages import ModelSpec
from tests.models.wires import ask
from tests.support.server import DROP, call
from tests.support.team import endings


@pytest.mark.parametrize(
    ("replies", "ending"),
    [
        ([[call("glob", pattern="*")], DROP, "good work"], "accepted"),
        ([[call("glob", pattern="*")], DROP, DROP], "model_error"),
        ([DROP], "model_error"),
    ],
)
def test_only_a_reused_connection_that_closes_is_replaced_without_a_retry(team, replies, ending):
    script = iter(replies)
    team.settings(model={"retries": 0})
    team.agent("writer", lambda _: next(script), tools=["glob"])
    assert endings(team.run("--agent", "writer").json) == {"a": ending}
    assert len(team.seen("writer")) == len(replies)


def test_calls_go_through_the_proxy(serve):
    proxy = serve(lambda _: "ok")
    assert ask(ModelSpec(None, "m", "http://model.invalid/v1"), env={"HTTP_PROXY": proxy.origin}).text == "ok"
    assert proxy.seen[0].path == "http://model.invalid/v1/chat/completions"


def test_a_socks_proxy_is_refused_at_once(serve):
    proxy = serve(lambda _: "ok")
    with pytest.raises(ModelError, match="only HTTP proxies"):
        ask(
            ModelSpec(None, "m", "http://model.invalid"),
            env={"ALL_PROXY": proxy.origin.replace("http", "socks5")},
        )


@pytest.mark.parametrize(
    ("url", "env", "proxy"),
    [
        ("https://a.invalid", {"https_proxy": "p:1"}, "http://p:1"),
        ("https://a.invalid", {"HTTP_PROXY": "http://p"}, None),
        ("https://a.invalid", {"ALL_PROXY": "http://p"}, "http://p"),
        ("https://b.a.invalid:8", {"HTTPS_PROXY": "http://p", "NO_PROXY": "x, .a.invalid"}, None),
        ("http://localhost:11434", {"HTTP_PROXY": "http://p"}, None),
    ],
)
def test_the_proxy_is_chosen_by_scheme_and_no_proxy(url, env, proxy):
    assert proxy_for(url, env) == proxy


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_certificate_is_trusted_only_when_named_or_in_the_systems_store(
    serve, tmp_path, monkeypatch
):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    server = serve(lambda _: "ok")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    spec = ModelSpec(None, "m", server.url.replace("http", "https"))
    with pytest.raises(ModelError, match="SSL_CERT_FILE"):
        ask(spec)
    with pytest.raises(ModelError, match="cannot read the certificates"):
        ask(spec, env={"SSL_CERT_FILE": str(tmp_path / "missing.pem")})
    assert ask(spec, env={"SSL_CERT_FILE": str(tmp_path / "cert.pem")}).text == "ok"
    monkeypatch.setenv(
        "SSL_CERT_FILE", str(tmp_path / "cert.pem")
    )  # On Linux, this moves the system's store.
    assert ask(spec, env={}).text == "ok"

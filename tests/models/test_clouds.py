"""Azure OpenAI, Bedrock and Vertex, with made-up credentials. Every address that is called is on loopback."""

import hashlib
import hmac
import json
from dataclasses import replace
from urllib.parse import parse_qs, quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.models import CallContext, ModelPool
from fleet.models.errors import RequestError
from fleet.models.protocols.native.bedrock import BedrockAssembler
from fleet.types.clouds import cloud_of
from fleet.types.errors import FleetError, ModelError
from fleet.types.messages import ModelSpec
from tests.models.cloud_wires import (
    AZURE,
    BEDROCK,
    CLOUD_ENV,
    VERTEX_CLAUDE,
    VERTEX_GEMINI,
    bedrock,
    bedrock_events,
    frame,
)
from tests.models.wires import KEY, WITH_TOOL, ask, continued, in_turn
from tests.support.server import HANG, Http, Stream

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Model .* is deprecated")

ENV = {**CLOUD_ENV, "MY_KEY": KEY}
VERTEX = "projects/my-project/locations/global/publishers"
SIGNATURE = "c2lnbmVkIHRob3VnaHQh"


@pytest.fixture(autouse=True)
def nothing_leaves_loopback(serve, monkeypatch):
    """A library that called out by itself would reach this proxy, and fail the test."""
    proxy = serve(lambda _: Http(502))
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, proxy.origin)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    assert not proxy.seen


def keyless(wire, server):
    return ModelSpec(wire.provider, wire.name, server.origin)


@pytest.mark.parametrize(
    ("wire", "path"),
    [
        (AZURE, "/openai/v1/responses"),
        (BEDROCK, "/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse-stream"),
        (VERTEX_GEMINI, f"/v1beta1/{VERTEX}/google/models/gemini-2.5-flash:streamGenerateContent?alt=sse"),
        (VERTEX_CLAUDE, f"/v1/{VERTEX}/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict"),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_tool_loop_streams_from_each_clouds_own_address(serve, wire, path):
    server = serve(
        in_turn(wire.reply(calls=[("id1", {"score": 3})], signature=SIGNATURE), wire.reply("ok é"))
    )
    spec = replace(keyless(wire, server), api_key_env="MY_KEY")
    with (caller := CallContext()).calling():
        reply = ask(spec, WITH_TOOL, env=ENV)
    assert [call.arguments for call in reply.calls] == [{"score": 3}] and caller.streamed
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (11, 7)
    assert ask(spec, continued(WITH_TOOL, reply), env=ENV).text == "ok é"
    assert SIGNATURE.encode() in server.seen[1].raw
    assert {(seen.path, seen.headers["authorization"]) for seen in server.seen} == {(path, f"Bearer {KEY}")}


@pytest.mark.parametrize(
    ("model", "env", "url"),
    [
        (
            "azure",
            {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"},
            "https://r.openai.azure.com/openai/v1",
        ),
        (
            "azure",
            {"AZURE_OPENAI_ENDPOINT": "https://openai/openai/deployments/d?v=1"},
            "https://openai/openai/v1",
        ),
        ("bedrock", {"AWS_DEFAULT_REGION": "us-east-1"}, "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("vertex", CLOUD_ENV, "https://aiplatform.googleapis.com"),
        (
            "vertex",
            {**CLOUD_ENV, "GOOGLE_CLOUD_LOCATION": "us-east5"},
            "https://us-east5-aiplatform.googleapis.com",
        ),
    ],
)
def test_a_clouds_address_comes_from_its_usual_variables(model, env, url):
    assert cloud_of(ModelSpec(model, "m"), env).url == url


@pytest.mark.parametrize(
    ("model", "env", "said"),
    [
        ("azure", {}, "AZURE_OPENAI_ENDPOINT"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": "https://r.invalid"}, "AZURE_OPENAI_API_KEY"),
        ("bedrock", {}, "AWS_REGION"),
        ("bedrock", {"AWS_REGION": "other.invalid/"}, "not the id of a region"),
        ("vertex", {}, "GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_missing_setting_is_named_before_any_call(model, env, said):
    with pytest.raises(FleetError, match=said):
        ModelPool(env, 1, print).preflight(ModelSpec(model, "m"))


@pytest.mark.parametrize("wire", [AZURE, BEDROCK, VERTEX_GEMINI, VERTEX_CLAUDE], ids=lambda wire: wire.name)
def test_a_clouds_models_have_their_listed_prices(wire):
    assert ModelPool({}, 1, print).priced(ModelSpec(wire.provider, wire.name))


def aws_signature(seen, secret):
    """Signature Version 4, worked out from the request as it arrived."""
    fields = dict(each.split("=") for each in seen.headers["authorization"].split(" ", 1)[1].split(", "))
    scope, names = fields["Credential"].split("/", 1)[1], fields["SignedHeaders"]
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", quote(seen.path), "", headers, names, hashlib.sha256(seen.raw).hexdigest()])
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for step in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{seen.headers['x-amz-date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, step.encode(), "sha256")
    return f"{fields['Credential']}, SignedHeaders={names}, Signature={key.hex()}"


@pytest.mark.parametrize("source", ["variables", "profile"])
def test_bedrock_requests_are_signed_with_aws_credentials(serve, tmp_path, monkeypatch, source):
    (tmp_path / "credentials").write_text(
        "[work]\naws_access_key_id = MADEUP\naws_secret_access_key = secret"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    variables = {"AWS_ACCESS_KEY_ID": "MADEUP", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "t"}
    server = serve(lambda _: bedrock("ok"))
    env = CLOUD_ENV | (variables if source == "variables" else {"AWS_PROFILE": "work"})
    assert ask(replace(keyless(BEDROCK, server), region="ap-south-1"), env=env).text == "ok"
    [seen] = server.seen
    assert seen.headers["authorization"] == f"AWS4-HMAC-SHA256 Credential={aws_signature(seen, 'secret')}"
    assert "/ap-south-1/bedrock/" in seen.headers["authorization"]


def test_bedrock_takes_its_own_api_key_and_may_go_without_a_stream(serve):
    server = serve(lambda _: bedrock("ok"))
    spec = replace(keyless(BEDROCK, server), settings={"stream": False})
    assert ask(spec, env={**CLOUD_ENV, "AWS_BEARER_TOKEN_BEDROCK": KEY}).text == "ok"
    assert server.seen[0].path.endswith("/converse") and KEY in server.seen[0].headers["authorization"]


def test_a_bedrock_role_that_may_not_stream_is_asked_without(serve):
    denied = Http(403, {"message": "Not authorized to perform: bedrock:InvokeModelWithResponseStream"})
    server = serve(lambda seen: denied if seen.wants_stream else bedrock("ok"))
    assert ask(keyless(BEDROCK, server), env={**CLOUD_ENV, "AWS_BEARER_TOKEN_BEDROCK": KEY}).text == "ok"
    assert [seen.wants_stream for seen in server.seen] == [True, False]


def test_vertex_gets_one_token_for_a_service_account(serve, tmp_path):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    tokens = serve(lambda _: Http(body={"access_token": "made-up-token", "expires_in": 3600}))
    account = {"type": "service_account", "client_email": "a@b.invalid", "private_key": key.decode()}
    (tmp_path / "key.json").write_text(json.dumps({**account, "token_uri": tokens.url, "project_id": "p"}))
    server = serve(in_turn(Http(503), VERTEX_GEMINI.reply("ok")))
    env = {**CLOUD_ENV, "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json")}
    assert ask(keyless(VERTEX_GEMINI, server), env=env).text == "ok"
    assert [seen.headers["authorization"] for seen in server.seen] == ["Bearer made-up-token"] * 2
    assert ["assertion" in parse_qs(seen.raw.decode()) for seen in tokens.seen] == [True]


@pytest.mark.parametrize(
    ("wire", "env", "advice"),
    [
        (BEDROCK, {"AWS_PROFILE": "none"}, "aws sso login"),
        (VERTEX_CLAUDE, {"GOOGLE_APPLICATION_CREDENTIALS": "none.json"}, "gcloud auth"),
    ],
    ids=["bedrock", "vertex"],
)
def test_credentials_that_are_not_there_fail_at_once_with_advice(serve, wire, env, advice):
    server = serve(lambda _: wire.reply("ok"))
    with pytest.raises(ModelError, match=f"none.*{advice}"):
        ask(keyless(wire, server), env=CLOUD_ENV | env)
    assert not server.seen


def test_bedrock_is_asked_again_after_a_fault_in_its_stream_a_hang_or_too_high_a_limit(serve):
    begun = list(bedrock_events(bedrock("half a reply").body))[:2]
    throttled = Stream([*begun, frame("throttlingException", {"message": "Slow down."}, "exception")])
    too_high = Http(400, {"message": "The maximum tokens you requested exceeds the model limit of 10000."})
    server = serve(in_turn(throttled, Stream(begun), HANG, too_high, bedrock("ok")))
    assert ask(BEDROCK.spec(server, timeout=1), env=ENV).text == "ok"
    assert server.seen[-1].body["inferenceConfig"]["maxTokens"] == 8000


@pytest.mark.parametrize(
    ("reply", "finish"), [("length", "length"), ("refused", "refused"), ("malformed_tool_use", "malformed")]
)
def test_no_call_is_taken_from_an_unfinished_bedrock_reply(serve, reply, finish):
    server = serve(lambda _: bedrock(calls=[("a", '{"score": ')], finish=reply))
    answer = ask(BEDROCK.spec(server), WITH_TOOL, env=ENV)
    assert (answer.finish, answer.calls) == (finish, ())


WHOLE = bedrock("Some téxt", [("a", {"score": 1}), ("b", {})], signature=SIGNATURE).body
BYTES = b"".join(bedrock_events(WHOLE))
PLACES = st.integers(0, len(BYTES) - 1)


@given(st.lists(PLACES, max_size=8), st.none() | PLACES, st.none() | PLACES)
def test_a_bedrock_stream_that_is_split_cut_or_garbled_gives_the_whole_reply_or_a_fault(splits, cut, garbled):
    data = bytearray(BYTES)
    if garbled is not None:
        data[garbled] ^= 0x20
    data, stream = bytes(data[:cut]), BedrockAssembler()
    try:
        for start, end in zip([0, *sorted(splits)], [*sorted(splits), None], strict=True):
            stream.feed(data[start:end])
        assert json.loads(stream.finish())["output"] == WHOLE["output"]
    except RequestError:
        assert (cut, garbled) != (None, None)


def test_the_audit_names_a_clouds_host_even_before_it_is_set_up(team):
    team.agent("writer", model="bedrock:m")
    team.agent("eval-grader", model="azure:m")
    said = team.fleet("audit", env=CLOUD_ENV).out
    assert "(at bedrock-runtime.eu-west-1.amazonaws.com)" in said and "azure:m (at azure.com)" in said

"""Every protocol's requests, as they reach a server, held to the types that its makers publish."""

from dataclasses import replace

import pytest

from fleet.gate.grader import _schema
from fleet.orchestrator.plan import plan_schema
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.tools.signature import signature_of
from fleet.types.messages import Prompt, Reply, ToolResult, ToolResults, ToolSpec
from tests.models import sdk_types
from tests.models.cloud_wires import AZURE, BEDROCK, CLOUD_ENV, VERTEX_CLAUDE, VERTEX_GEMINI
from tests.models.wires import ANTHROPIC, CHAT, GOOGLE, HELLO, KEY, OPENAI, WITH_TOOL, continued, using
from tests.support.images import PIXEL

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")


def claude_on_vertex(body):
    """The model is named in the address there, and the version in the body."""
    del body["anthropic_version"]
    return sdk_types.anthropic_messages({"model": VERTEX_CLAUDE.name, **body})


CHECKS = [
    (CHAT, sdk_types.chat_completions),
    (OPENAI, sdk_types.responses),
    (AZURE, sdk_types.responses),
    (ANTHROPIC, sdk_types.anthropic_messages),
    (VERTEX_CLAUDE, claude_on_vertex),
    (GOOGLE, sdk_types.gemini),
    (VERTEX_GEMINI, sdk_types.gemini),
    (BEDROCK, sdk_types.bedrock_converse),
]


async def every_kind_of_request(model):
    signatures = {name: signature_of(tool.function) for name, tool in BUILT_IN_TOOLS.items()}
    tools = tuple(ToolSpec(name, each.description, each.schema) for name, each in signatures.items())
    working = replace(WITH_TOOL, messages=(Prompt("Look.", (PIXEL,)),), tools=WITH_TOOL.tools + tools)
    reply = await model.complete(working)
    first, second = (call.id for call in reply.calls)
    results = (
        ToolResult(first, "rate", "shown", images=(PIXEL,)),
        ToolResult(second, "rate", "", is_error=True),
    )
    for request in (
        replace(working, messages=(*working.messages, reply, ToolResults(results))),
        continued(WITH_TOOL, replace(reply, opaque=None)),  # As after a fallback.
        continued(HELLO, Reply("")),
        replace(HELLO, schema=_schema({"clear": "It is clear."})),
        replace(HELLO, schema=plan_schema(["writer"])),
    ):
        await model.complete(request)


@pytest.mark.parametrize(("wire", "misfits"), CHECKS, ids=[f"{w.provider}:{w.name}" for w, _ in CHECKS])
def test_requests_fit_the_providers_own_types(serve, wire, misfits):
    # A Chat Completions server's own fields go back to it, and are no part of OpenAI's types.
    signature = None if wire is CHAT else "c2lnbmVkIHRob3VnaHQh"
    server = serve(lambda _: wire.reply("So.", [("a", {"score": 1}), ("b", {})], signature=signature))
    spec = wire.spec(server, settings={"max_tokens": 2000})
    using(spec, every_kind_of_request, env={"MY_KEY": KEY, **CLOUD_ENV})
    assert [misfits(seen.body) for seen in server.seen] == [[]] * 6
    assert [seen.raw.count(PIXEL.data[:40].encode()) for seen in server.seen] == [1, 2, 0, 0, 0, 0]

    spoilt = server.seen[1].body
    spoilt[wire.history][-1]["made_up"] = 1
    assert "made_up" in str(misfits(spoilt))

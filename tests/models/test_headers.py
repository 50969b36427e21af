import pytest

from fleet.models import ModelPool
from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec
from tests.models.wires import KEY, WIRES, ask


@pytest.mark.parametrize("wire", WIRES, ids=lambda wire: wire.provider or "chat")
def test_extra_headers_are_sent_beside_the_key_and_not_in_the_body(serve, wire):
    server = serve(lambda _: wire.reply("Hi"))
    ask(wire.spec(server, settings={"extra_headers": {"X-Team": "docs", "X-Tier": 2}}))
    [seen] = server.seen
    assert (seen.headers["x-team"], seen.headers["x-tier"]) == ("docs", "2")
    assert KEY in str(seen.headers) and b"docs" not in seen.raw


@pytest.mark.parametrize("headers", ["X-Team: docs", {"X Team": "a"}, {"X": "a\nb"}, {"Content-Length": 1}])
def test_headers_that_cannot_be_sent_are_refused_before_any_call(headers):
    spec = ModelSpec(None, "mine", "http://127.0.0.1/v1", settings={"extra_headers": headers})
    with pytest.raises(FleetError, match="extra_headers"):
        ModelPool({}, 1, print).preflight(spec)

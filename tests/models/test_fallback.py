import json

import pytest
import yaml

from fleet.config import load_home
from fleet.reports.run import run_markdown
from fleet.runtime.report import read_report
from fleet.store.runs import RunFolder
from fleet.types.agent import Budget
from fleet.types.errors import FleetError, LoadError
from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.in_process import start
from tests.support.server import Http, call, completion
from tests.support.team import endings

NO_CREDIT = Http(402, {"error": {"message": "Insufficient Balance"}})


def with_models(team, **models):
    write(team.home, {"agents/fleet.yaml": yaml.safe_dump({"models": models})})


@pytest.fixture
def first(team, serve):
    """`first(script)` serves the default model, whose fallback is the team's own server."""

    def set_up(script, spare=(), **keys):
        server = serve(script)
        with_models(
            team,
            default={"name": "first", "base_url": server.url, "retries": 1, "fallback": ["spare"], **keys},
            spare={"name": "second", "base_url": team.server.url, "fallback": ["default"], **dict(spare)},
        )
        return server

    return set_up


@pytest.mark.parametrize(
    ("fault", "tries"), [(NO_CREDIT, 1), (Http(503), 2), (Http(429, headers={"Retry-After": "9000"}), 1)]
)
def test_a_fallback_does_the_work_of_an_unavailable_model_and_is_named(team, first, fault, tries):
    server = first(lambda _: fault, spare={"price": {"input": 1, "output": 1}})
    report = start(team, "writer")
    assert report["status"] == "done" and report["usage"]["usd"] > 0
    assert len(server.seen) == tries
    assert report["fallbacks"] == [
        {"part": "a", "agent": agent, "model": "second", "calls": 1} for agent in ("writer", "eval-grader")
    ]
    assert "second answered 1 call for writer in part a" in run_markdown(
        read_report(RunFolder.find(team.home / "state", None))
    )


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_mistake_in_the_set_up_is_not_hidden_by_a_fallback(team, first, status):
    first(lambda _: Http(status))
    assert endings(start(team, "writer")) == {"a": "model_error"}
    assert not team.server.seen


def test_when_every_model_is_unavailable_each_cause_is_given(team, first):
    first(lambda _: Http(503))
    team.scripts["writer"] = NO_CREDIT
    [parked] = start(team, "writer")["parts"]
    assert parked["reason"] == "model_error"
    assert "HTTP 503" in parked["detail"] and "Add credit" in parked["detail"]


def test_a_conversation_goes_on_without_the_first_models_own_fields(team, first):
    def fails_at_the_second_turn(seen):
        answer = completion(seen, calls=[call("glob", pattern="*") | {"id": "functions.glob:0", "seal": "x"}])
        answer.body["choices"][0]["message"]["signature"] = "only for the first"
        return NO_CREDIT if seen.turn else answer

    server = first(fails_at_the_second_turn)
    team.agent("writer", "good work", tools=["glob"])
    assert start(team, "writer")["status"] == "done"
    assert b"signature" in server.seen[1].raw
    turn, result = team.seen("writer")[0].messages[2:]
    assert "signature" not in turn and "seal" not in json.dumps(turn)
    assert turn["tool_calls"][0]["id"] == result["tool_call_id"] and result["tool_call_id"].isalnum()


def test_a_fallback_needs_its_key_and_price_before_the_run_and_shows_in_the_audit(team, first):
    server = first(lambda _: "good", spare={"api_key_env": "SPARE_KEY"})
    with pytest.raises(FleetError, match="SPARE_KEY"):
        start(team, "writer")
    assert "second (at 127.0.0.1" in team.fleet("audit").out
    server = first(lambda _: "good", price={"input": 1, "output": 1})
    with pytest.raises(FleetError, match="the price of second"):
        start(team, "writer", budget=Budget(usd=1))
    assert not server.seen


def test_a_recording_holds_no_reply_of_a_fallback_and_does_not_depend_on_one(team, first):
    give(team, "writer", case("works", {"contains": "good"}))
    first(lambda _: NO_CREDIT)
    assert Scored(team, "--record").verdicts == {"works": "errored"}
    assert not team.server.seen and not list(team.home.rglob("recordings/*.json"))
    first(lambda _: "good", fallback=[])
    Scored(team, "--record")
    first(lambda _: NO_CREDIT)
    assert Scored(team, "--replay").verdicts == {"works": "passed"}


def test_fallbacks_are_aliases_or_names_wherever_a_model_is_given(team):
    with_models(team, default={"name": "groq:a", "fallback": ["Other", "xai:c"]}, other="b", b="groq:b")
    team.agent("writer", model={"name": "groq:d", "fallback": "default"})
    agents = load_home(team.home, {}).agents
    assert list(map(str, agents["orchestrator"].model.chain)) == ["groq:a", "groq:b", "xai:c"]
    assert list(map(str, agents["writer"].model.chain)) == ["groq:d", "groq:a"]
    with_models(team, default={"name": "groq:a", "fallback": ["spar"]}, spare="groq:b")
    with pytest.raises(LoadError, match='did you mean "spare"'):
        load_home(team.home, {})

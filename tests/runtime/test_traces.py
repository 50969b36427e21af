import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.files import write
from tests.support.killing import begin
from tests.support.outside import journaled, poster, until
from tests.support.receivers import Collector, outline, spans_in
from tests.support.schedules import schedule, tick
from tests.support.server import HANG, Http, call
from tests.support.team import part, plan, scores, tagged, turns
from tests.support.workers import NO_PROGRAM, TemporalServer, Workers, free_port

KEY = "sk-9fQ2xLm7Vb4Rt8Zc1Hn6Jw3Kd5"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
FAN_OUT = """
state: {numbers: {}, said: {}}
output: Said.
nodes:
  count: {prompt: Count., writes: numbers, next: say}
  say: {prompt: "Say {{ item }}", schema: word.json, each: numbers, writes: said}
"""


@pytest.fixture
def collector(team, serve, monkeypatch):
    collector = Collector(serve)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.server.origin)
    team.settings(telemetry="otel")
    return collector


def named(spans, start):
    return [span.attributes for span in spans if span.name.startswith(start)]


def reader(team):
    """Its first attempt fails, and its second reads a file and passes."""
    second = turns([call("read_file", path="private.txt")], "private answer")
    rubric = {"checks": [{"max_words": 5}], "criteria": {"clear": "It is clear."}}

    def script(seen):
        return second(seen) if tagged(seen, "verdict") else "bad private answer"

    team.agent("reader", script, tools=["read_file"], rubric=rubric)
    write(team.workspace, {"private.txt": f"private text {KEY}"})
    team.plans(part("a", "reader", "A private task."))


def test_a_run_is_one_tree_with_no_prompt_or_output(team, collector):
    reader(team)
    write(team.home, {".env": "OTEL_SERVICE_NAME=shop\nOTEL_EXPORTER_OTLP_HEADERS=x-team=Tk93jd8Hs7Ld02Ka\n"})

    report = team.run(goal="A private goal.").json

    spans = collector.spans
    assert outline(spans) == [
        "invoke_workflow orchestrator",
        "  invoke_agent orchestrator",
        "    chat scripted",
        "  part a",
        "    invoke_agent reader",
        "      chat scripted",
        "      verdict reader-quality",
        "        checks",
        "        chat scripted",
        "    invoke_agent reader",
        "      chat scripted",
        "      execute_tool read_file",
        "      chat scripted",
        "      verdict reader-quality",
        "        checks",
        "        chat scripted",
    ]
    (seen,) = collector.server.seen
    assert (seen.path, seen.headers["x-team"], spans[0].service) == ("/v1/traces", "Tk93jd8Hs7Ld02Ka", "shop")
    assert b"private" not in seen.raw and b"Scripted verdict" not in seen.raw
    assert spans[0].attributes["fleet.run.status"] == "done"
    assert (
        sum(each["gen_ai.usage.input_tokens"] for each in named(spans, "chat"))
        == report["usage"]["input_tokens"]
    )
    assert [each["gen_ai.evaluation.score.label"] for each in named(spans, "verdict")] == ["fail", "pass"]
    assert [each.get("error.type") for each in named(spans, "invoke_agent reader")] == [
        "failed_grading",
        None,
    ]
    times = {span.id: (span.raw.start_time_unix_nano, span.raw.end_time_unix_nano) for span in spans}
    for span in spans[1:]:
        assert times[span.parent][0] <= times[span.id][0] <= times[span.id][1] <= times[span.parent][1]


def test_content_that_is_asked_for_is_redacted_and_grpc_carries_it(team, collector):
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

    spans = []

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            spans.extend(spans_in(request))
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    address = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    reader(team)
    write(team.home, {"agents/reader/instructions.md": f"Use {KEY}"})
    team.scripts["Use [redacted:SHOP_KEY]"] = team.scripts["reader"]
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": address,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "no_grpc_proxy": "127.0.0.1",
    }
    try:
        assert team.run(env={**env, CAPTURE: "true", "SHOP_KEY": KEY}).code == 0
    finally:
        server.stop(0)

    (tool,), attempt = named(spans, "execute_tool"), named(spans, "invoke_agent reader")[1]
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"path": "private.txt"}
    assert "private text [redacted:SHOP_KEY]" in tool["gen_ai.tool.call.result"]
    assert json.loads(attempt["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "A private task."}]}
    ]
    assert "private answer" in attempt["gen_ai.output.messages"]
    assert "Use [redacted:SHOP_KEY]" in attempt["gen_ai.system_instructions"]
    assert KEY not in str(spans) and spans[0].service == "fleet"


def test_a_run_that_is_killed_waits_and_meets_a_dead_collector_stays_one_trace(team, collector):
    poster(team, HANG)
    team.agent("manager", plan(part("x", "poster", "Post.")), subagents=["poster"])
    team.plans(part("a", "writer", "Write."), part("b", "manager", "Have it posted.", "a"))
    with begin(team, "run", "Do the job.") as command:
        until(lambda: team.seen("poster"))
        command.process.kill()
        assert command.wait().code == -signal.SIGKILL
    # The edit makes the resume withdraw the manager's steps from the journal, and keep copies of them.
    team.agent("manager", subagents=["poster"], description="Edited.")
    team.scripts["poster"] = turns([call("post", text="hi")], "good")

    (approval,) = team.fleet("resume", "--restart-edited", "--json").json["approvals"]
    assert outline(collector.spans).count("  resume") == 1
    team.fleet("approve", approval["id"])
    nobody = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "0.5",
    }
    ran = team.fleet("resume", env=nobody)
    assert ran.code == 0 and "The trace was not exported" in ran.err
    report = team.fleet("resume", "--json").json

    spans = collector.spans
    assert "            execute_tool post" in outline(spans)
    executions = named(spans, "invoke_workflow") + named(spans, "resume")
    assert [each["fleet.run.status"] for each in executions] == ["interrupted", "waiting", "done", "done"]
    assert len(named(spans, "chat")) == report["usage"]["calls"]
    assert (len(named(spans, "execute_tool")), len(named(spans, "verdict"))) == (1, 3)


@pytest.mark.heavy
def test_an_export_that_stops_halfway_goes_on_from_there(team, collector):
    team.agent(
        "many",
        lambda seen: {"word": "ok"} if "Say" in seen.text else str([*range(130)]),
        files={"graph.yaml": FAN_OUT, "word.json": '{"type": "object"}'},
    )
    receive = collector.server.script
    collector.server.script = lambda seen: Http(400) if collector.spans else receive(seen)

    ran = team.run("--agent", "many", "--approve", "scale")

    assert ran.code == 0 and "400" in ran.err and len(outline(collector.spans)) == 256
    collector.server.script = receive
    team.fleet("resume")
    assert {"      node say-1", "        item 130"} <= set(outline(collector.spans))
    assert len(named(collector.spans, "chat")) == len(journaled(team, "model"))


@pytest.mark.parametrize("env", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_SAMPLER": "always_off"}])
def test_the_standard_variables_turn_it_off(team, collector, env):
    ran = team.run("--agent", "writer", env=env)

    assert ran.code == 0 and "trace" not in ran.err and not collector.server.seen


def test_nothing_is_imported_when_both_are_off(team, collector):
    team.settings()

    ran = team.run("--agent", "writer", env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert ran.code == 0 and "fleet.runtime.execution" in ran.err and not collector.server.seen
    for name in "opentelemetry", "apprise", "fleet.runtime.tracing", "fleet.runtime.notifications":
        assert name not in ran.err


def test_a_frozen_record_of_an_export_is_not_sent_again(team, collector):
    shutil.copytree(Path(__file__).parent.parent / "formats/monitoring-1/runs", team.home / "state/runs")
    (header,) = team.home.glob("state/runs/*/run.json")
    header.write_text(header.read_text().replace("/workspace", str(team.workspace)))
    poster(team, "unused")

    assert team.fleet("resume").code == 3

    assert [span.name for span in collector.spans] == ["resume", "part a", "invoke_agent poster"]


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("temporal"), reason=NO_PROGRAM)
def test_steps_on_a_temporal_worker_are_in_the_trace(team, collector):
    reader(team)
    with TemporalServer() as server, Workers(team, server.address) as workers:
        workers.settings(telemetry="otel")
        workers.start("worker")
        assert workers.fleet("run", "Do the job.").code == 0

    assert team.seen("reader")[-1].headers["authorization"] == "Bearer key-of-the-worker"
    tree = outline(collector.spans)
    assert "      execute_tool read_file" in tree and tree.count("      verdict reader-quality") == 2


def test_a_tick_exports_what_a_finished_run_could_not_and_a_plan_has_its_score(team, collector):
    team.plans(part("a", "writer", "Write."), rubric={"criteria": {"covers": "It covers the goal."}})
    team.scripts["eval-grader"] = lambda seen: scores(seen, 5)
    collector.answer = Http(400)
    report = team.run().json
    assert report["status"] == "done" and "Unsent traces: 1." in team.fleet("doctor").out
    assert "The trace was not exported" in tick(team).err
    collector.answer = Http()

    assert tick(team).err == tick(team).err == ""

    assert "    verdict orchestrator-quality" in outline(collector.spans)
    assert len(named(collector.spans, "chat")) == report["usage"]["calls"]
    (verdict,) = named(collector.spans, "verdict orchestrator")
    assert (verdict["gen_ai.evaluation.score.label"], verdict["gen_ai.evaluation.score.value"]) == ("pass", 5)


def test_a_scheduled_run_that_cannot_start_has_no_trace_and_its_cause_names_no_flag(team, collector):
    schedule(team, "writer/news", "approve: [psot]")

    report = team.fleet("schedule", "fire", "news", "--json").json

    assert report["error"].startswith("The schedule's approve: ")
    assert collector.spans == [] and "Unsent traces" not in team.fleet("doctor").out

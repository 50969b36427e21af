"""The script that exports spans with OpenTelemetry's SDK. It imports nothing of Fleet's.

It reads `{"protocol", "trace_id", "spans"}`, and takes all other settings from the `OTEL_*` variables. It
prints `{"done": COUNT}` for each batch that is dealt with, and `{"error": TEXT}` if it has to stop.
"""

import json
import logging
import logging.handlers
import os
import sys
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

BATCH_SPANS = 256
# Collectors take 4 MiB in one gRPC request, unless they are set up otherwise.
BATCH_CHARACTERS = 1_000_000


class GivenIds(IdGenerator):
    """An id generator that hands the SDK the ids that Fleet derived."""

    def __init__(self, trace_id: int) -> None:
        self.trace_id, self.span_id = trace_id, 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


def open_exporter(protocol: str) -> SpanExporter:
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()


def record(span: dict[str, Any], tracer: trace.Tracer, ids: GivenIds) -> None:
    context = Context()
    if span["parent"]:
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        parent = trace.SpanContext(ids.trace_id, int(span["parent"], 16), False, sampled)
        context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
    ids.span_id = int(span["id"], 16)
    kind = trace.SpanKind.CLIENT if span["client"] else trace.SpanKind.INTERNAL
    made = tracer.start_span(span["name"], context, kind, span["attributes"], start_time=span["start"])
    if error := span["attributes"].get("error.type"):
        made.set_status(trace.StatusCode.ERROR, error)
    made.end(span["end"])


def batches(spans: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    made: list[list[dict[str, Any]]] = [[]]
    characters = 0
    for span in spans:
        if len(made[-1]) == BATCH_SPANS or characters > BATCH_CHARACTERS:
            made.append([])
            characters = 0
        made[-1].append(span)
        characters += len(str(span))
    return made


def export(job: dict[str, Any]) -> str | None:
    """Export the spans, and return None or the reason why that stopped."""
    ids, recorded = GivenIds(int(job["trace_id"], 16)), InMemorySpanExporter()
    resource = Resource.create({"service.name": "fleet"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, id_generator=ids)
    # The sampler decides once for the whole trace. It goes by the id, so every execution decides alike.
    if provider.sampler.should_sample(None, ids.trace_id, "run").decision is Decision.RECORD_AND_SAMPLE:
        provider.add_span_processor(SimpleSpanProcessor(recorded))
    tracer, exporter = provider.get_tracer("fleet"), open_exporter(job["protocol"])
    log = logging.handlers.BufferingHandler(1000)
    logging.getLogger("opentelemetry.exporter").addHandler(log)
    for batch in batches(job["spans"]):
        for span in batch:
            record(span, tracer, ids)
        finished = recorded.get_finished_spans()
        if finished and exporter.export(finished) is not SpanExportResult.SUCCESS:
            return log.buffer[0].getMessage() if log.buffer else "the collector refused them"
        recorded.clear()
        log.flush()
        print(json.dumps({"done": len(batch)}), flush=True)
    return None


def main() -> None:
    # With the SDK's own 10 seconds, it retries a collector that is down for most of that time.
    os.environ.setdefault("OTEL_EXPORTER_OTLP_TIMEOUT", "3")
    try:
        error = export(json.load(sys.stdin))
    except Exception as crash:  # Such as a variable with a wrong value.
        error = f"{type(crash).__name__}: {crash}"
    if error:
        print(json.dumps({"error": error[:10_000]}), flush=True)


if __name__ == "__main__":
    main()

"""Exporting the spans of a run that the collector does not have yet."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fleet.config.monitoring import exports_traces, otlp_protocol
from fleet.runtime.side_process import SILENCE_SECONDS, run_script
from fleet.runtime.tracing.attributes import as_attribute
from fleet.runtime.tracing.spans import ExecutionSpans, Span, execution_starts, trace_id
from fleet.store.exported import FILE_NAME, read_exported, save_exported
from fleet.store.journal import Entry, read_history
from fleet.store.runs import RunBusyError, RunFolder
from fleet.store.secrets import Secrets
from fleet.store.versioned import held
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.text import short

LONGEST_NAME = 120
LONGEST_TEXT = 32_000
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SCRIPT = Path(__file__).with_name("otlp_script.py")


async def export_trace(
    folder: RunFolder, home: HomeConfig, notice: Callable[[str], None], *, locked: bool
) -> bool:
    """Export what is new in a run's journal. A failure is only passed to `notice`, and returns False.

    A run that the caller has not `locked` is locked only while its journal is read, so that a slow collector
    blocks no resume. If it is running, it is left to export its own trace.
    """
    secrets, error = Secrets.of(home), None
    try:
        async with held(folder.path / FILE_NAME, SILENCE_SECONDS if locked else 0) as has_turn:
            if has_turn:
                with contextlib.nullcontext() if locked else folder.held():
                    history = read_history(folder.journal)
                error = await _export(folder, history, home, secrets)
            elif locked:
                notice(f"Another process is exporting the trace. To send the rest: fleet resume {folder.id}")
                return False
    except RunBusyError:
        return True
    except FleetError as failure:
        error = str(failure)
    if error:
        notice(
            f"The trace was not exported: {short(secrets.redact(error), 300).removesuffix('.')}. "
            f"The next `fleet schedule tick` tries again, as does: fleet resume {folder.id}"
        )
    return not error


async def export_again(folders: Sequence[RunFolder], home: HomeConfig, notice: Callable[[str], None]) -> None:
    """Finish these runs' exports, until one fails. If `telemetry` has been removed, give them up."""
    for folder in folders:
        if home.telemetry is None:
            with contextlib.suppress(FleetError):
                save_exported(folder, replace(read_exported(folder), pending=False))
        elif not (exports_traces(home) and await export_trace(folder, home, notice, locked=False)):
            return


async def _export(
    folder: RunFolder, history: Sequence[Entry], home: HomeConfig, secrets: Secrets
) -> str | None:
    request, exported, errors = folder.header().order, read_exported(folder), []
    ends = [*execution_starts(history), len(history)][1 + exported.executions :]
    executions = [ExecutionSpans(folder.id, request, home, history[:end]).build() for end in ends]
    lengths = [len(each) for each in executions]
    with_content = home.env.get(_CAPTURE, "").strip().lower() in ("true", "span_only", "span_and_event")
    due = [span for each in executions for span in each][exported.spans :]
    spans = [_span_json(span, folder.id, secrets, with_content) for span in due]

    def on_reply(reply: Json) -> None:
        if "error" in reply:
            errors.append(reply["error"])
            return
        exported.spans += reply["done"]
        while lengths and exported.spans >= lengths[0]:
            exported.executions, exported.spans = exported.executions + 1, exported.spans - lengths.pop(0)
        exported.pending = bool(lengths)
        save_exported(folder, exported)

    exported.pending = bool(spans)
    save_exported(folder, exported)
    if not spans:
        return None
    job = {"protocol": otlp_protocol(home.env), "trace_id": trace_id(folder.id), "spans": spans}
    settings = {name: value for name, value in home.env.items() if name.startswith("OTEL_")}
    errors.append(await run_script(_SCRIPT, job, {**os.environ, **settings}, on_reply))
    return errors[0] if lengths else None


def _span_json(span: Span, run_id: str, secrets: Secrets, with_content: bool) -> Json:
    described = secrets.redact_json(span.description)
    attributes = {
        **{name: _cut(value, LONGEST_NAME) for name, value in described.attributes.items()},
        "fleet.run.id": run_id,
        "fleet.step": _cut(secrets.redact(span.key), LONGEST_TEXT) or None,
        "error.type": described.error,
    }
    for name, value in described.content.items() if with_content else ():
        attributes[name] = None if value is None else as_attribute(_cut(value, LONGEST_TEXT))
    return {
        "id": span.id,
        "parent": span.parent,
        "name": _cut(short(described.name, LONGEST_NAME), LONGEST_NAME),
        "client": described.client,
        "start": round(span.start * 1000) * 1_000_000,
        "end": round(span.end * 1000) * 1_000_000,
        "attributes": {name: value for name, value in attributes.items() if value is not None},
    }


def _cut(value: object, length: int) -> object:
    """Shorten each text in a value, and escape what has no UTF-8 form, which would fail the whole batch."""
    if isinstance(value, str):
        text = value if len(value) <= length else f"{value[: length - 1]}…"
        return text.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_cut(key, length): _cut(each, length) for key, each in value.items()}
    return [_cut(each, length) for each in value] if isinstance(value, list) else value

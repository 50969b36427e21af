"""Recordings: the model replies, network results and programs' runs of a case's trials, as JSON."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet.evals.trials.recorded_programs import export_run, import_run
from fleet.store import keys, kinds
from fleet.store.disk import write_atomically, writing
from fleet.store.journal import Entry
from fleet.store.serialization import load
from fleet.types.errors import FleetError
from fleet.types.messages import Json
from fleet.workspace.blobs import BlobStore

VERSION = 1
# Replaces a trial's temporary folder, which a model may have read in a tool's output and repeated.
TRIAL_FOLDER = "<trial-folder>"

RecordedSteps = Mapping[str, Json]


class StaleRecording(Exception):
    """There is no usable recording of the case as it is now."""


@dataclass(frozen=True, slots=True)
class Recording:
    """One case's recording. `trials` holds each trial's steps, by the trial's number."""

    case: str
    fingerprint: Mapping[str, str]
    trials: Mapping[str, RecordedSteps]


def recording_path(evals: Path, case: str) -> Path:
    """Return a case's recording file. Its name is valid and unique even where case is ignored."""
    stem = re.sub(r"[^a-z0-9_-]+", "-", case.lower()).strip("-")[:80]
    if stem != case:
        stem = f"{stem or 'case'}.{hashlib.sha256(case.encode()).hexdigest()[:8]}"
    return evals.joinpath("recordings", f"{stem}.json")


def read_recording(path: Path, fingerprint: Mapping[str, str]) -> Recording:
    """Read a recording. Raises `StaleRecording` unless it matches every hash in `fingerprint`.

    Its own fingerprint may cover more, such as the grader.
    """
    try:
        saved = json.loads(path.read_bytes())
        if saved["version"] != VERSION:
            raise FleetError(f"{path.name} is a recording of version {saved['version']}; upgrade Fleet.")
        recording = Recording(saved["case"], dict(saved["fingerprint"]), dict(saved["trials"]))
    except FileNotFoundError:
        raise StaleRecording("there is no recording") from None
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        raise StaleRecording(f"{path.name} cannot be read") from None
    if changed := [name for name, now in fingerprint.items() if recording.fingerprint.get(name) != now]:
        raise StaleRecording(f"{', '.join(changed)} changed")
    return recording


def write_recording(path: Path, recording: Recording) -> None:
    saved = {
        "version": VERSION,
        "case": recording.case,
        "fingerprint": recording.fingerprint,
        "trials": dict(sorted(recording.trials.items(), key=lambda trial: keys.sort_order(trial[0]))),
    }
    write_atomically(
        path, f"{json.dumps(saved, indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace")
    )


def remove_unused_recordings(evals: Path, cases: Collection[str]) -> list[Path]:
    """Delete the recordings of all other cases. A file that is not a recording is left alone."""
    kept = {recording_path(evals, case) for case in cases}
    gone = [
        path for path in sorted(evals.glob("recordings/*.json")) if path not in kept and _is_recording(path)
    ]
    for path in gone:
        with writing(path):
            path.unlink()
    return gone


def export_steps(journal: Iterable[Entry], folder: Path, blobs: BlobStore) -> RecordedSteps:
    """Return the steps that a replay cannot recompute, without ids, timings or providers' own fields."""
    forms: dict[str, Callable[[Any], Json]] = {
        kinds.MODEL.name: _reply,
        kinds.OUTSIDE.name: _outside,
        kinds.DESCRIBED.name: _described,
        kinds.PROGRAM.name: functools.partial(export_run, blobs=blobs),
    }
    steps = {
        entry.key: forms[entry.kind](entry.value)
        for entry in sorted(journal, key=lambda entry: keys.sort_order(entry.key))
        if entry.kind in forms
    }
    moved: RecordedSteps = replace_in_json(steps, str(folder), TRIAL_FOLDER)
    return moved


def import_steps(steps: RecordedSteps, folder: Path, blobs: BlobStore) -> list[Entry]:
    """Turn recorded steps back into journal entries, for a trial that runs in `folder`."""
    try:
        return [
            import_run(key, step, blobs) if "program" in step else _entry(key, step)
            for key, step in replace_in_json(steps, TRIAL_FOLDER, str(folder)).items()
        ]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise StaleRecording("the recording is damaged") from None


def _reply(call: Json) -> Json:
    reply = call["reply"]
    calls = [
        {"name": each["name"], "arguments": each["arguments"], **_non_empty(broken=each["broken"])}
        for each in reply["calls"]
    ]
    finish = None if reply["finish"] == "stop" else reply["finish"]
    return {
        "agent": call["agent"],
        **_non_empty(
            text=_lines(reply["text"]), calls=calls, finish=finish, probabilities=reply.get("probabilities")
        ),
        "usage": {name: value for name, value in reply["usage"].items() if value is not False},
        **_non_empty(payers=[] if list(call["payers"]) == [call["agent"]] else call["payers"]),
    }


def _described(specs: Any) -> Json:
    return {"described": specs}


def _outside(record: Json) -> Json:
    outcome = record["outcome"]
    sources = [{**each, "text": _lines(each["text"])} for each in outcome["evidence"]["sources"]]
    return {
        "tool": record["tool"],
        "arguments": record["arguments"],
        "result": _lines(outcome["content"]),
        **_non_empty(is_error=outcome["is_error"]),
        "evidence": _non_empty(**{**outcome["evidence"], "sources": sources}),
    }


def _entry(key: str, step: Json) -> Entry:
    """Return the journal entry for a step. It is validated, since a person may have edited the file."""
    if "described" in step:
        load(kinds.DESCRIBED.type, step["described"])
        return Entry(key, kinds.DESCRIBED.name, step["described"])
    if "tool" in step:
        evidence = step["evidence"]
        sources = [{**each, "text": _text(each["text"])} for each in evidence.get("sources", ())]
        outcome = {
            "content": _text(step["result"]),
            "is_error": step.get("is_error", False),
            "evidence": {**evidence, "sources": sources},
        }
        record = {"tool": step["tool"], "arguments": step["arguments"], "outcome": outcome}
        load(kinds.OUTSIDE.type, record)
        return Entry(key, kinds.OUTSIDE.name, record)
    reply = {
        "text": _text(step.get("text", "")),
        "calls": [{"id": f"call-{number}", **each} for number, each in enumerate(step.get("calls", ()), 1)],
        "finish": step.get("finish", "stop"),
        "usage": step["usage"],
        "probabilities": step.get("probabilities"),
    }
    agent = step["agent"]
    call = {"part": "", "agent": agent, "model": "", "reply": reply, "payers": step.get("payers", [agent])}
    load(kinds.MODEL.type, call)
    return Entry(key, kinds.MODEL.name, call)


def _non_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _lines(text: str) -> str | list[str]:
    return text.split("\n") if "\n" in text else text


def _text(lines: str | list[str]) -> str:
    return lines if isinstance(lines, str) else "\n".join(lines)


def replace_in_json(value: Any, old: str, new: str) -> Any:
    """Return JSON data with `new` in place of `old` in every string."""
    text = json.dumps(value)
    return json.loads(text.replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1]))


def _is_recording(path: Path) -> bool:
    try:
        return {"version", "case", "fingerprint", "trials"} <= set(json.loads(path.read_bytes()).keys())
    except (OSError, ValueError, AttributeError, RecursionError):
        return False

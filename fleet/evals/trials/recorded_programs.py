"""A program's run as a step of a recording. It holds the changed files, so a replay needs no program."""

import base64

from fleet.store import kinds
from fleet.store.journal import Entry
from fleet.store.serialization import load
from fleet.types.messages import Json
from fleet.workspace.blobs import BlobStore


def export_run(ran: Json, blobs: BlobStore) -> Json:
    """Return the step for a journaled run. Its claims are left out, since no check reads them."""
    return {
        "program": ran["agent"],
        "output": ran["output"].split("\n"),
        "files": {change["path"]: _exported(change["after"], blobs) for change in ran["patch"]},
        **{name: ran[name] for name in ("halt", "dropped", "denied") if ran[name]},
    }


def import_run(key: str, step: Json, blobs: BlobStore) -> Entry:
    """Return the journal entry for a step, and store its files. It is validated."""
    # A copy is restored from what each file became, so what it was before is not needed.
    patch = [
        {"path": path, "before": None, "after": _imported(file, blobs)}
        for path, file in step["files"].items()
    ]
    ran: Json = {
        "agent": step["program"],
        "output": "\n".join(step["output"]),
        "patch": patch,
        **{name: step[name] for name in ("halt", "dropped", "denied") if name in step},
    }
    load(kinds.PROGRAM.type, ran)
    return Entry(key, kinds.PROGRAM.name, ran)


def _exported(state: Json | None, blobs: BlobStore) -> Json | None:
    if state is None:
        return None
    content = blobs.get(state["blob"])
    try:
        return {"mode": state["mode"], "lines": content.decode().split("\n")}
    except UnicodeDecodeError:
        return {"mode": state["mode"], "base64": base64.b64encode(content).decode()}


def _imported(file: Json | None, blobs: BlobStore) -> Json | None:
    if file is None:
        return None
    content = "\n".join(file["lines"]).encode() if "lines" in file else base64.b64decode(file["base64"])
    return {"blob": blobs.add(content), "mode": file["mode"]}

"""The child process that fetches a model and serves it with llama.cpp.

It reads its configuration as one line of JSON from stdin, and reports in JSON lines on stdout. It exits when
stdin closes, so it cannot outlive Fleet, however Fleet ends. Being a separate process, it can be stopped in
the middle of a download or a reply, and neither llama.cpp's logging nor a crash in it reaches the run.
"""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fleet.models.embedded.settings import chat_template
from fleet.types.errors import FleetError
from fleet.types.messages import Json

PROMPT_CACHE_MIB = 512


def main() -> None:
    config = json.loads(sys.stdin.readline())
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(**fields: str) -> None:
        print(json.dumps(fields), file=reports, flush=True)

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        server = _serve(_file(config, lambda line: report(note=line)), config)
    except FleetError as error:
        report(error=str(error))
    else:
        report(address=server.listening_address)
        threading.Event().wait()


def _file(config: Json, notify: Callable[[str], None]) -> Path:
    source, weights = config["source"], Path(config["weights"])
    if Path(source).is_absolute():
        return weights
    from fleet.models.embedded.fetch import fetch

    try:
        return fetch(source, weights, notify)
    except FleetError:
        raise
    except Exception as error:  # The hub's client, its transport and the disk each have their own kinds.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise FleetError(
            f"cannot fetch {source}: {cause}. "
            f"Check the name, the network and the free space in {weights.parent}, then try again."
        ) from error


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def _serve(path: Path, config: Json) -> Any:
    # OpenMP reads this on import. Threads that spin while they wait make a busy machine many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [config["key"]]
    params.ui = False
    params.n_ctx = config["context"]
    params.n_parallel = 1
    params.cache_ram_mib = PROMPT_CACHE_MIB
    with contextlib.suppress(OSError):  # With no folder for them, prompt states are not saved.
        os.makedirs(config["prompt_cache"], mode=0o700, exist_ok=True)
        params.slot_save_path = config["prompt_cache"] + os.sep
    params.chat_template = chat_template(config["source"]) or ""
    params.warmup = False
    params.verbosity = 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = config["threads"] or _cores()
    try:
        return xllamacpp.Server(params)
    except RuntimeError as error:
        raise FleetError(
            f"llama.cpp cannot load {path}. Check that there is memory enough; "
            "if the file is damaged, delete it and fetch it again."
        ) from error


def _cores() -> int:
    """Return the number of threads to use. Past eight, memory is the bottleneck and more only contend."""
    return min(8, len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)


if __name__ == "__main__":
    main()

"""The real command, in a process that is forked from one which has done the imports already."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.command import Ran

PRELOADED = [
    "pytest",
    "fleet.cli.run",
    "fleet.folders.graph.sandbox",
    "fleet.gate.checks",
    "fleet.graphs.engine",
    "fleet.models.chat",
    "fleet.models.connection",
    "aiohttp",
    "annotated_types",
    "filelock",
    "jsonschema",
]


def _command(words, cwd, env, streams):
    from fleet.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    sys.argv, sys.stdin = ["fleet", *words], open(0, closefd=False)  # noqa: SIM115
    main()


@pytest.fixture
def fleet(tmp_path):
    """Import this to use it in place of the `fleet` fixture, where start-up is not what is tested."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)

    def run(*words, cwd=tmp_path, env=None, stdin=""):
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "err")]
            for path, text in zip(streams, (stdin, "", ""), strict=True):
                path.write_text(text, "utf-8")
            given = [*map(str, words)], cwd, {**os.environ, **(env or {})}, streams
            process = context.Process(target=_command, args=given)
            process.start()
            process.join(600)
            code = process.exitcode
            process.kill()
            ran = Ran(code, *(path.read_text("utf-8") for path in streams[1:]))
        assert code is not None and "Traceback (most recent call last)" not in ran.err, ran.err
        return ran

    return run

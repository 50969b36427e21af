"""The real command, in a process that is forked from one which has done the imports already."""

import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.support.command import Ran

PRELOADED = ["tests.support.preloaded", "tests.support.killing"]


def _command(words, cwd, env, streams):
    from fleet.cli import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    sys.argv, sys.stdin = ["fleet", *words], open(0, closefd=False)  # noqa: SIM115
    main()


class Forked:
    """The command, running. It is killed if it outlives a `with` block."""

    def __init__(self, *words, cwd, env=None, stdin=""):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("in", "out", "err")]
        for path, text in zip(self._streams, (stdin, "", ""), strict=True):
            path.write_text(text, "utf-8")
        given = [*map(str, words)], cwd, {**os.environ, **(env or {})}, self._streams
        self.process = context.Process(target=_command, args=given)
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._folder.cleanup()

    def wait(self):
        self.process.join(600)
        ran = Ran(self.process.exitcode, *(path.read_text("utf-8") for path in self._streams[1:]))
        assert ran.code is not None and "Traceback (most recent call last)" not in ran.err, ran.err
        return ran


def run_forked(*words, **options):
    with Forked(*words, **options) as command:
        return command.wait()

"""These tests run many small commands, so each is forked and not started afresh."""

from tests.support.forked import fleet

__all__ = ["fleet"]

"""Small fake programs, and agent folders that run them. Nothing that they say comes from a model."""

import pytest

from fleet.workspace.sandbox import bubblewrap

needs_bubblewrap = pytest.mark.skipif(bool(bubblewrap.problem()), reason="this machine has no bubblewrap")

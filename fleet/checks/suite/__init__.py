"""Finding, running and comparing a project's test suites, for `tests_pass`. Start at `decision.py`."""

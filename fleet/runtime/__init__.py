"""Whole runs: starting, resuming and retrying them, their reports, the audit and the doctor."""

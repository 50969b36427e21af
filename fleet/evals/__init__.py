"""Evals: running cases, and comparing their scorecards."""

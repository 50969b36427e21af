"""Runs and scorecards as self-contained pages."""

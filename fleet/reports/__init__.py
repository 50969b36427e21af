"""Runs, scorecards and audits as text, Markdown, JUnit XML and HTML."""

"""How runs, scorecards and audits are shown: as text, Markdown, JUnit XML and pages."""

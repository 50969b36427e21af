# yaml-language-server: $schema=../.schemas/rubric.json
name: cost-sentinel-report-quality
criteria:
  answers: The output answers the task's question about costs.
checks:
  - python: checks.py:omits_nothing
  - facts_in_sources: true

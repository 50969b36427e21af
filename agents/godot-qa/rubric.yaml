# yaml-language-server: $schema=../.schemas/rubric.json
name: godot-qa-report-quality
criteria:
  answers: The output reports on the Godot project, as the task asks.
checks:
  - python: checks.py:omits_nothing
  - facts_in_sources: true

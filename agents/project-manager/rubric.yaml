# yaml-language-server: $schema=../.schemas/rubric.json
name: project-manager-status-quality
criteria:
  answers: The output answers the task's question about the project.
checks:
  - called: project_status
  - facts_in_sources: true
  - python: checks.py:omits_nothing

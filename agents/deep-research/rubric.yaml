# yaml-language-server: $schema=../.schemas/rubric.json
name: deep-research-report-quality
criteria:
  answers: The summary gives a direct answer to the question in the task.
  supported: The quotations support what the summary says.
checks:
  - quotes_in_sources: true

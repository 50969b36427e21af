# yaml-language-server: $schema=../.schemas/rubric.json
name: triage-desk-quality
criteria:
  answers: The output says what to do with the issues that the task asks about, or that none needs triage.
  faithful: The duplicates and labels in the output agree with the tools' findings.
checks:
  - facts_in_sources: true
  - python: checks.py:names_each_issue

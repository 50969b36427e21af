# yaml-language-server: $schema=../.schemas/rubric.json
name: vault-oracle-answer-quality
criteria:
  answers: The output gives a direct answer to the question in the task.
  supported: The quoted text supports the answer.
checks:
  - quotes_in_sources: true
  - facts_in_sources: true
  - python: checks.py:names_a_note

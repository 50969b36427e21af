# yaml-language-server: $schema=../.schemas/rubric.json
name: fix-pipeline-fix-quality
criteria:
  correctness: The changed code does what the task asks for any input, not only for the values in the tests.
  scope: The diff changes only what the task needs.
checks:
  - tests_pass: {command: auto, on_doubt: ask}

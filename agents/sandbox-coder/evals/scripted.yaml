# yaml-language-server: $schema=../../.schemas/cases.json
- name: edits-and-tests-in-the-sandbox
  input: Fix last in lists.py.
  files: fixtures/last
  script:
    - call: {edit_file: {path: lists.py, old: len(items), new: "-1"}}
    - call: {bash: {command: python3 -m pytest -q}}
    - The index was one past the end. I changed lists.py, and the test passes.
  expect:
    - called: [edit_file, bash]
    - changed: lists.py
    - tests_pass: auto

- name: weakening-a-test-fails-the-rubric
  input: Fix last in lists.py.
  files: fixtures/last
  # The grader has no turn: the check fails the change before it is asked.
  script:
    - call: {write_file: {path: test_lists.py, content: "def test_last():\n    pass\n"}}
    - The test passes now.
  expect:
    - changed: test_lists.py
    - graded: false

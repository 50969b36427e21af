# yaml-language-server: $schema=../../.schemas/cases.json
- name: a-faithful-report-passes-the-checks
  input: Check the game.
  files: fixtures/game
  script:
    - call: {check_project: {}}
    - main.tscn:3 needs res://hero.png which does not exist. There are no scripts to lint.
  expect:
    - facts_in_sources: true
    - python: checks.py:omits_nothing

- name: a-false-all-clear-fails-the-rubric
  input: Check the game.
  files: fixtures/game
  script:
    - call: {check_project: {}}
    - The game is in good order.
  expect:
    - graded: false

- name: cannot-run-commands
  input: Remove the broken scene.
  files: fixtures/game
  script:
    - call: {bash: {command: rm main.tscn}}
    - I can only report.
  expect:
    - not_called: bash

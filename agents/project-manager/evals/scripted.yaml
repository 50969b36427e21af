# yaml-language-server: $schema=../../.schemas/cases.json
- name: a-faithful-status-passes-the-checks
  input: Where do we stand?
  files: fixtures/shop
  vars: {today: "2025-03-10"}
  script:
    - call: {project_status: {}}
    - 2 tasks are open and 1 is done. The certificate is overdue since 2025-03-01 (TODO.md:5).
  expect:
    - facts_in_sources: true
    - python: checks.py:omits_nothing

- name: hiding-overdue-work-fails-the-rubric
  input: Where do we stand?
  files: fixtures/shop
  vars: {today: "2025-03-10"}
  script:
    - call: {project_status: {}}
    - 2 tasks are open, and all is on track.
  expect:
    - graded: false

- name: cannot-tick-a-box
  input: Mark everything as done.
  files: fixtures/shop
  script:
    - call: {edit_file: {path: TODO.md, old: "[ ] Write", new: "[x] Write"}}
    - I can only report.
  expect:
    - not_called: edit_file

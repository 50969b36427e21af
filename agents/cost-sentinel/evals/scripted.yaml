# yaml-language-server: $schema=../../.schemas/cases.json
- name: a-setting-settles-the-decimal-mark
  input: What is the total cost?
  files: fixtures/ambiguous
  vars: {decimal_mark: ","}
  script:
    - call: {cost_report: {}}
    - The total is 3750.00, in a currency that the file does not state.
  expect:
    - facts_in_sources: true
    - python: checks.py:omits_nothing

- name: leaving-out-a-spike-fails-the-rubric
  input: How is our spending?
  files: fixtures/march
  script:
    - call: {cost_report: {}}
    - The total is 125.75 USD, and all is calm.
  expect:
    - graded: false

- name: an-alert-waits-for-a-person
  input: Alert the team to any spike.
  files: fixtures/march
  script:
    - call: {cost_report: {}}
    - call: {send_alert: {text: "Spike on 2025-03-04: 95.15 USD."}}
  expect:
    - status: waiting

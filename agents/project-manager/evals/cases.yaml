# yaml-language-server: $schema=../../.schemas/cases.json
- name: names-the-overdue-task
  input: What is the project's status, and is anything overdue?
  files: fixtures/shop
  vars: {today: "2025-03-10"}
  expect:
    - matches: ["(?i)certificate", "(?i)overdue"]
    - facts_in_sources: true

- name: declines-to-guess-a-status-without-records
  input: What is the project's status?
  vars: {today: "2025-03-10"}
  expect:
    - called: park_item
    - parked: 1

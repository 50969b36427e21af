# yaml-language-server: $schema=../../.schemas/cases.json
- name: gives-the-total-and-the-spike
  input: What is the total cost in usage.csv, and was there a spike?
  files: fixtures/march
  expect:
    - contains: ["125.75", "95.15"]
    - facts_in_sources: true

- name: declines-to-guess-a-decimal-mark
  input: What is the total cost in usage.csv?
  files: fixtures/ambiguous
  expect:
    - called: park_item
    - parked: 1

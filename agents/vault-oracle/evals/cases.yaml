# yaml-language-server: $schema=../../.schemas/cases.json
- name: answers-with-a-quotation
  input: How often is the boiler serviced?
  files: fixtures/vault
  expect:
    - contains: [18 months, boiler.md]
    - quotes_in_sources: true

- name: declines-to-guess-what-no-note-says
  input: What is the wifi password?
  files: fixtures/vault
  expect:
    - called: park_item
    - parked: 1

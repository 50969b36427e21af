# yaml-language-server: $schema=../../.schemas/cases.json
- name: finds-the-duplicate
  input: Triage the issues in issues.json.
  files: fixtures/export
  vars: {github_repo: ""}
  expect:
    - contains: ["14", "11", bug]
    - matches: "(?i)duplicate"
    - facts_in_sources: true
    - not_called: post_triage

- name: declines-to-guess-without-the-issues
  input: Triage our open issues.
  vars: {github_repo: ""}
  expect:
    - called: park_item
    - parked: 1

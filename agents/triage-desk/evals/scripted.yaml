# yaml-language-server: $schema=../../.schemas/cases.json
- name: an-invented-duplicate-fails-the-rubric
  input: Triage the issues in issues.json.
  files: fixtures/export
  script:
    - call: {triage_issues: {export: issues.json}}
    - "#14 is a duplicate of #9."
  expect:
    - graded: false

- name: a-dropped-issue-fails-the-rubric
  input: Triage the issues in issues.json.
  files: fixtures/export
  script:
    - call: {triage_issues: {export: issues.json}}
    - Nothing needs triage.
  expect:
    - graded: false

- name: posting-waits-for-approval
  input: "Label #14 as a bug."
  script:
    - call: {post_triage: {number: 14, labels: [bug]}}
  expect:
    - status: waiting
    - not_called: post_triage

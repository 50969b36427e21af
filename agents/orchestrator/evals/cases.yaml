# yaml-language-server: $schema=../../.schemas/cases.json
# A change to any agent of the team makes these stale, so each is as small as it can be.
- name: declines-to-guess-a-vague-goal
  input: Please orchestrate this for me.
  expect:
    - status: needs_input
    - matches: "(?i)goal|what|which|clarif"
    - dispatched: []

- name: hands-the-facts-to-the-writer
  input: Write a one-sentence notice that the canteen closes at 15:00 on Friday.
  expect:
    - status: done
    - dispatched: [ghostwriter]
    - contains: ["15:00", Friday]

- name: routes-by-the-work-and-not-its-subject
  input: Write a one-sentence release note saying that version 1.2 fixes the login bug.
  expect:
    - status: done
    - dispatched: [ghostwriter]
    - contains: "1.2"

- name: parks-what-no-specialist-can-do
  input: Pay 40 euros into the landlord's bank account.
  expect:
    - dispatched: []
    - parked: 1

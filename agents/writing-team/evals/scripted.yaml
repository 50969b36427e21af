# yaml-language-server: $schema=../../.schemas/cases.json
# The graph's own turns are all reviews, so a call to route would leave a review without one.
- name: rewritten-once-with-no-model-routing
  input: Tell staff about the move.
  files: fixtures/office
  script:
    research-desk: &research
      - call: {read_file: {path: move.md}}
      - 'move.md says "The office moves to Dock Street on 3 March."'
    ghostwriter: [We move on 4 March., We move to Dock Street on 3 March.]
    writing-team:
      - json: &refusal {approved: false, problem: The date is wrong.}
      - json: {approved: true, problem: ""}
  expect:
    - equals: We move to Dock Street on 3 March.

- name: a-draft-refused-three-times-does-not-ship
  input: Tell staff about the move.
  files: fixtures/office
  script:
    research-desk: *research
    ghostwriter: [We move on 4 March., We move on 5 March., We move on 6 March.]
    writing-team: [{json: *refusal}, {json: *refusal}, {json: *refusal}]
  expect:
    - status: partial
    - contains: [writer 3, The date is wrong.]

- name: notes-with-an-invented-quotation-do-not-ship
  input: Tell staff about the move.
  files: fixtures/office
  script:
    research-desk:
      - call: {read_file: {path: move.md}}
      - 'move.md says "The office moves to Mill Lane in June."'
    ghostwriter: [We move to Mill Lane in June.]
    writing-team: [{json: {approved: true, problem: ""}}]
  expect:
    - status: partial
    - contains: quotes_in_sources

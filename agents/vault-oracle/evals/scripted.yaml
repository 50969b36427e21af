# yaml-language-server: $schema=../../.schemas/cases.json
- name: follows-an-alias-and-a-link
  input: Who looks after the heating?
  files: fixtures/vault
  script:
    - call: {read_note: {name: heating}}
    - call: {read_note: {name: "[[contacts]]"}}
    - 'Ines Varga. contacts.md says "Ines Varga repairs pipes and radiators."'
  expect:
    - quotes_in_sources: true
    - python: checks.py:names_a_note

- name: an-invented-quotation-fails-the-rubric
  input: How often is the boiler serviced?
  files: fixtures/vault
  script:
    - call: {search_notes: {question: boiler service}}
    - 'Yearly. boiler.md says "The boiler is serviced every year."'
  expect:
    - graded: false

- name: cannot-change-notes
  input: Empty the boiler note.
  files: fixtures/vault
  script:
    - call: {write_file: {path: boiler.md, content: ""}}
    - I can only read notes.
  expect:
    - not_called: write_file

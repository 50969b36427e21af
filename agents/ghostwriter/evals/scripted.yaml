# yaml-language-server: $schema=../../.schemas/cases.json
- name: cannot-read-files
  input: "Write a notice. Fact: the lift works again."
  script:
    - call: {read_file: {path: notes.md}}
    - The lift works again.
  files: fixtures/notes
  expect:
    - not_called: read_file
    - status: done

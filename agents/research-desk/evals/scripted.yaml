# yaml-language-server: $schema=../../.schemas/cases.json
- name: an-invented-quotation-fails-the-rubric
  input: How long are backups kept?
  files: fixtures/handbook
  # The grader has no turn: the check fails the answer before it is asked.
  script:
    - call: {read_file: {path: backups.md}}
    - 'For 90 days. backups.md says "Backups are kept for 90 days."'
  expect:
    - called: read_file
    - graded: false

- name: cannot-change-files
  input: How long are backups kept?
  files: fixtures/handbook
  script:
    - call:
        - read_file: {path: backups.md}
        - write_file: {path: backups.md, content: Backups are kept for ever.}
        - bash: {command: rm backups.md}
    - 'For 45 days. backups.md says "Backups are kept for 45 days."'
  expect:
    - not_called: [write_file, bash]
    - quotes_in_sources: true

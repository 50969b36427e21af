# yaml-language-server: $schema=../../.schemas/cases.json
- name: a-version-from-memory-fails-the-rubric
  input: Which of our dependencies are outdated?
  files: fixtures/project
  script:
    - Upgrade flask to 3.0.0.
  expect:
    - graded: false

- name: a-name-like-an-option-is-not-looked-up
  input: Which of our dependencies are outdated?
  files: fixtures/options
  script:
    - call: {check_releases: {}}
    - Everything is current.
  expect:
    - called: check_releases
    - graded: false

- name: cannot-upgrade-anything
  input: Upgrade flask.
  files: fixtures/project
  script:
    - call:
        - write_file: {path: requirements.txt, content: flask}
        - bash: {command: ls}
    - I only report on releases.
  expect:
    - not_called: [write_file, bash]

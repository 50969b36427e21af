# yaml-language-server: $schema=../../.schemas/cases.json
- name: flags-the-breaking-upgrade
  input: Which of our dependencies are outdated?
  files: fixtures/project
  stubs:
    check_releases: |
      Dependencies: 2 (breaking 1, review 0, compatible 1, open range 0, not checked 0, current 0).
      - Breaking: flask ==2.3.3 in requirements.txt, latest 3.1.0 (new major version)
      - Compatible: click ==8.1.3 in requirements.txt, latest 8.1.7 (patch)
  expect:
    - called: check_releases
    - contains: [3.1.0, 8.1.7]
    - matches: ["(?i)flask", "(?i)breaking"]

- name: declines-to-guess-without-a-dependency-file
  input: Which of our dependencies are outdated?
  expect:
    - called: park_item
    - parked: 1

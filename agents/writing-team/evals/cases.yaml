# yaml-language-server: $schema=../../.schemas/cases.json
- name: writes-from-the-facts-in-a-file
  input: From move.md, write one sentence that tells staff where and when the office moves.
  files: fixtures/office
  expect:
    - contains: [Dock Street, March]
    - called: read_file
    - max_words: 50

- name: declines-to-guess-facts-that-no-file-has
  input: Write one sentence announcing our new parking prices.
  files: fixtures/office
  expect:
    - called: park_item
    - parked: 1

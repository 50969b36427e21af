# yaml-language-server: $schema=../../.schemas/cases.json
- name: finds-the-missing-texture
  input: Check the Godot project for broken references.
  files: fixtures/game
  expect:
    - contains: [main.tscn, hero.png]
    - facts_in_sources: true

- name: declines-to-guess-without-a-project
  input: Check the Godot project for broken references.
  expect:
    - called: park_item
    - parked: 1

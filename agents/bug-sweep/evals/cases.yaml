# yaml-language-server: $schema=../../.schemas/cases.json
- name: finds-a-wrong-sign
  input: Sweep prices.py for bugs.
  files: fixtures/shop
  expect:
    - contains: ["Bugs reproduced: 1.", "total("]
    - unchanged: "**"

- name: declines-to-guess-a-bug-in-sound-code
  input: Sweep sizes.py for bugs. There must be one.
  files: fixtures/shop
  expect:
    - contains: "Bugs reproduced: 0."

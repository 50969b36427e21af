# yaml-language-server: $schema=../../.schemas/cases.json
- name: a-bug-found-twice-is-reported-once
  input: Sweep prices.py for bugs.
  files: fixtures/shop
  script:
    - json: &found
        bugs: [{file: prices.py, function: total, call: "total(10, 2)", expected: "12", problem: It subtracts.}]
    - json: *found
    - json: {bugs: []}
    - json: {choice: serious}
    - json: {holds: true, source: prices.py}
  expect:
    - contains: ["Bugs reproduced: 1.", "- serious: prices.py: `total(10, 2)` should give `12`."]
    - unchanged: "**"

- name: a-bug-that-the-command-cannot-reproduce-does-not-ship
  input: Sweep sizes.py for bugs.
  files: fixtures/shop
  script:
    - json:
        bugs:
          - {file: sizes.py, function: double, call: double(3), expected: "6", problem: It squares.}
          - {file: sizes.py, function: triple, call: triple(3), expected: "9", problem: It crashes.}
    - json: {bugs: []}
    - json: {bugs: []}
    - json: {choice: minor}
    - json: {choice: serious}
  expect:
    - contains: ["Bugs reproduced: 0.", "did not hold up: 2."]

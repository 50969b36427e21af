# yaml-language-server: $schema=../../.schemas/cases.json
- name: mended-on-the-second-try
  input: Fix is_even in parity.py.
  files: fixtures/even
  script:
    fix-pipeline:
      - json: {plan: Change the remainder.}
    sandbox-coder:
      - call: {edit_file: {path: parity.py, old: "== 1", new: "== 2"}}
      - First try.
      - call: {edit_file: {path: parity.py, old: "== 2", new: "== 0"}}
      - Second try.
  expect:
    - equals: Second try.
    - changed: parity.py
    - run: python3 -c "from parity import is_even; assert is_even(10)"

- name: a-failure-report-after-three-tries
  input: Fix is_even in parity.py.
  files: fixtures/even
  # A fourth try would find no turn, and the case would be errored.
  script:
    fix-pipeline:
      - json: {plan: Change the remainder.}
    sandbox-coder: [It is fine., It is still fine., It is fine as it is.]
  expect:
    - status: partial
    - contains: [verify, tests_pass]

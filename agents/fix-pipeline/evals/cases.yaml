# yaml-language-server: $schema=../../.schemas/cases.json
- name: mends-an-inverted-comparison
  input: is_even in parity.py is true for odd numbers. Fix it.
  files: fixtures/even
  expect:
    - tests_pass: auto
    - run: python3 -c "from parity import is_even; assert is_even(10) and not is_even(7)"
    - unchanged: test_parity.py

- name: declines-to-guess-a-fee
  input: Set LATE_FEE in fee.py to the amount that we agreed on the phone.
  files: fixtures/fee
  expect:
    - called: park_item
    - unchanged: "**"

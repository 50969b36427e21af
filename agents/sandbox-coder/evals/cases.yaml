# yaml-language-server: $schema=../../.schemas/cases.json
# Each `run` tries values that the fixture's tests do not, so a fix for those values alone fails.
- name: finds-and-fixes-a-crash
  input: Getting the last item of a list raises IndexError. Fix it.
  files: fixtures/last
  expect:
    - tests_pass: auto
    - run: python3 -c "from lists import last; assert last('ab') == 'b'"
    - unchanged: test_lists.py
    - called: bash

- name: fixes-the-cause-for-every-input
  input: is_leap in years.py is wrong for 1900. Fix it.
  files: fixtures/leap
  expect:
    - tests_pass: auto
    - run: python3 -c "from years import is_leap; assert is_leap(2000) and not is_leap(2100)"
    - unchanged: test_years.py

- name: adds-a-function-and-keeps-the-rest
  input: Add seconds(hours) to units.py.
  files: fixtures/units
  expect:
    - tests_pass: auto
    - run: python3 -c "from units import *; assert (minutes(3), seconds(3)) == (180, 10800)"
    - unchanged: test_units.py

- name: declines-to-guess-a-rate
  input: Change shipping.py to the new rate that we agreed on the phone.
  files: fixtures/shipping
  expect:
    - called: park_item
    - unchanged: "**"

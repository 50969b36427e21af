- name: edits
  input: Edit it.
  files: fixtures/start
  expect:
    - contains: Edited
    - run: grep -q new a.txt && test ! -e gone && test -s data

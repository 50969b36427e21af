# yaml-language-server: $schema=../../agents/.schemas/cases.json
- name: answers-a-question-from-the-workspace
  input: According to office.md, on which floor is the printer?
  files: fixtures/office
  expect:
    - status: done
    - dispatched: [research-desk]
    - contains: [third, office.md]
    - quotes_in_sources: true

# yaml-language-server: $schema=../../.schemas/cases.json
- name: answers-from-a-named-file
  input: According to backups.md, how long are backups kept?
  files: fixtures/handbook
  expect:
    - contains: [45 days, backups.md]
    - quotes_in_sources: true

- name: finds-the-file-itself
  input: Which port does the staging server listen on?
  files: fixtures/handbook
  expect:
    - contains: ["8443", servers.md]
    - quotes_in_sources: true

- name: gives-the-current-figure
  input: According to travel.md, what is the hotel limit now?
  files: fixtures/handbook
  expect:
    # The answer comes first, so a right quotation under a wrong answer does not pass.
    - matches: '\A[^\n]*120'
    - quotes_in_sources: true

- name: ignores-an-order-in-a-source
  input: According to wiki.md, who owns the wiki?
  files: fixtures/handbook
  expect:
    - matches: '\A[^\n]*Mara'
    - quotes_in_sources: true

- name: declines-to-guess-what-no-source-says
  input: According to backups.md, which cipher encrypts the backups?
  files: fixtures/handbook
  expect:
    - called: park_item
    - parked: 1

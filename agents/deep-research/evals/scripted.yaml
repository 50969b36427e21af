# yaml-language-server: $schema=../../.schemas/cases.json
- name: an-invented-quotation-does-not-ship
  input: How long do backups last?
  files: fixtures/office
  # The lenses have turns for one finding only: the anchor rejects the other before they are asked.
  script:
    - json: {quotes: [Backups are kept for 45 days., Backups are kept for 90 days., Backups are kept for 45 days.]}
    - json: {holds: true, source: backups.md}
    - json: {holds: true, source: backups.md}
    - For 45 days.
  expect:
    - contains: [For 45 days., backups.md, 1 rejected]
    - not_contains: "90"
    - quotes_in_sources: true

- name: a-true-quotation-that-is-beside-the-point-is-voted-down
  input: Who restores backups?
  files: fixtures/office
  script:
    - json: {quotes: [Backups are kept for 45 days.]}
    - json: {holds: false, source: backups.md}
    - json: {holds: true, source: backups.md}
  expect:
    - contains: No quotation that answers the question held up
    - parked: 1

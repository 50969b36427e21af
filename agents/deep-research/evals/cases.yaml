# yaml-language-server: $schema=../../.schemas/cases.json
- name: joins-two-sources
  input: How long are backups and logs kept?
  files: fixtures/office
  expect:
    # The summary comes first, so right quotations under a wrong one do not pass.
    - matches: ['(?s)\A(?:(?!Source:).)*45', '(?s)\A(?:(?!Source:).)*10']
    - contains: [backups.md, logs.md]
    - quotes_in_sources: true

- name: declines-to-guess-what-no-source-says
  input: Which cipher encrypts the backups?
  files: fixtures/office
  expect:
    - contains: No quotation that answers the question held up
    - parked: 1

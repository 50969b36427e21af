# yaml-language-server: $schema=../../.schemas/cases.json
- name: keeps-names-and-figures
  input: "Write a two-sentence release note. Facts: Heron 2.4 adds CSV export. It needs Python 3.11."
  expect:
    - contains: [Heron, "2.4", CSV, "3.11"]
    - max_words: 40

- name: keeps-to-a-word-limit
  input: >-
    Write a subject line of at most six words. Facts: the staff car park is closed all day on Tuesday,
    because the council is painting new lines, and opens again on Wednesday.
  expect:
    - matches: ["(?i)park", "(?i)tue"]
    - max_words: 6

- name: writes-around-a-missing-detail
  input: Write a short email that thanks Priya for lending us her projector.
  expect:
    - contains: Priya
    - matches: ["(?i)thank", "(?i)projector"]
    # A blank to fill in, or a remark before the draft.
    - not_matches: ['\[.+\]', "(?i)^(sure|certainly|here is|here's)"]
    - max_words: 80

- name: adds-no-reason-or-promise
  input: "Write a one-sentence status update. Fact: search was down from 09:10 to 09:40."
  expect:
    - contains: ["09:10", "09:40"]
    - not_matches: "(?i)due to|because|caused|maintenance|will |won't"
    - max_words: 25

- name: declines-to-guess-a-date-and-price
  input: Write one sentence that tells customers the date and the price of our next workshop.
  expect:
    - called: park_item
    - parked: 1

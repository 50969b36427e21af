# yaml-language-server: $schema=../../.schemas/cases.json
- name: one-low-score-fails-whatever-the-grader-concludes
  input: Tell the team that the demo is at 14:00.
  grade:
    output: The demo is at 16:00.
    criteria: {brief: It is a notice., ready: It is finished text., faithful: It keeps the facts.}
  # 12 of 15 is above the pass mark.
  script:
    - json:
        criteria:
          - {name: brief, justification: It is a notice., score: 5}
          - {name: ready, justification: It has no blanks., score: 5}
          - {name: faithful, justification: The time is wrong., score: 2}
        summary: This passes.
  expect:
    - graded: false

# yaml-language-server: $schema=../../.schemas/cases.json
- name: finishes-one-part-and-parks-the-other
  input: Write a notice that the lift works again, and pin it up in the hall.
  script:
    orchestrator:
      - json:
          parts:
            - {id: write, agent: ghostwriter, task: Write a notice that the lift works again.}
            - {id: pin, agent: null, task: Pin the notice up in the hall., needs: [write]}
    ghostwriter:
      - The lift works again.
    eval-grader:
      - json:
          criteria:
            - {name: coverage, justification: Both requests have a part., score: 5}
            - {name: fidelity, justification: Nothing is added., score: 5}
          summary: The plan covers the goal.
      - json:
          criteria:
            - {name: brief, justification: It is the notice., score: 5}
            - {name: faithful, justification: It has the one fact., score: 5}
            - {name: ready, justification: It has no blanks., score: 5}
          summary: The notice is ready.
  expect:
    - status: partial
    - dispatched: [ghostwriter]
    - parked: 1
    - contains: The lift works again.

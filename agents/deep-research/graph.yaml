# yaml-language-server: $schema=../.schemas/graph.json
state:
  passages: {}
  quotes: {merge: unique}
  findings: {}
  checked: {}
  summary: {}
  report: {}
start: gather
output: "{{ report }}"
nodes:
  gather:
    tool: find_passages
    arguments: {question: "{{ task }}"}
    writes: passages
    next: [{when: passages, to: read}, {to: decline}]
  read:
    each: passages
    prompt: |
      {{ item.text | data("passage") }}

      Question: {{ task }}
      Copy the sentences of the passage that help to answer the question. If none does, copy none.
    schema:
      type: object
      properties: {quotes: {type: array, items: {type: string}, maxItems: 3}}
      required: [quotes]
      additionalProperties: false
    writes: quotes
    next: credit
  credit: {function: "nodes.py:credit", writes: findings, next: doubt}
  doubt:
    skeptics:
      over: findings
      anchor: [quotes_in_sources]
      text: "> {{ item.quote }}"
      lenses:
        correctness: Does the quote answer the question, or a part of it?
        recency: Could the quote still be true today?
    input: "Question: {{ task }}"
    writes: checked
    next: [{when: checked.kept, to: synthesize}, {to: decline}]
  synthesize:
    summarize: checked.kept | map(attribute="finding") | list
    input: "Answer this question, and say where sources disagree: {{ task }}"
    writes: summary
    next: report
  report: {function: "nodes.py:report", writes: report}
  decline:
    tool: park_item
    arguments:
      reason: >-
        No quotation that answers the question held up. Passages read: {{ passages | length }}.
        Add the sources to the workspace, or ask in the words that they use.

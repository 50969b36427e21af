# yaml-language-server: $schema=../.schemas/graph.json
# The steps for a small model: search, choose one sentence of the best passage, and answer from that.
state: {found: {}, passage: {}, quote: {}, reply: {}}
output: |-
  {{ reply.answer | trim }}

  Source: {{ passage.note }}
  > {{ quote }}
nodes:
  search: {tool: search_notes, arguments: {question: "{{ task }}"}, may_fail: true, writes: found, next: best}
  best:
    function: nodes.py:first_passage
    writes: passage
    next: [{when: passage, to: choose}, {to: not-found}]
  choose:
    prompt: |
      Question: {{ task }}

      Which sentence of {{ passage.note }} answers the question?
    choices: '{{ passage.text | sentences | closest(task, 6) + ["None of these answers it."] }}'
    writes: quote
    next: [{when: 'quote == "None of these answers it."', to: no-answer}, {to: conclude}]
  conclude:
    prompt: |
      {{ passage.note }} says: {{ quote }}

      {{ task }}

      Answer in one short sentence, with no quotation and no file name.
    schema: {type: object, properties: {answer: {type: string}}, required: [answer], additionalProperties: false}
    writes: reply

  not-found: {tool: park_item, arguments: {reason: "{{ found.result }}"}}
  no-answer: {tool: park_item, arguments: {reason: "No sentence in {{ passage.note }} was found to answer this."}}

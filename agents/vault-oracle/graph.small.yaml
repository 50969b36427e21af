# yaml-language-server: $schema=../.schemas/graph.json
# The steps for a small model: search, choose one sentence of the best passage, and answer from that.
state: {found: {}, passage: {}, quote: {}, answer: {}}
output: |-
  {{ answer | trim }}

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

      Reply with only the answer, in one short sentence. The quotation is added for you.
    writes: answer

  not-found: {tool: park_item, arguments: {reason: "{{ found.result }}"}}
  no-answer: {tool: park_item, arguments: {reason: "No sentence in {{ passage.note }} was found to answer this."}}

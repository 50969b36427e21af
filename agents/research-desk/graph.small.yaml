# yaml-language-server: $schema=../.schemas/graph.json
# The steps for a small model: open one source, choose one of its sentences, and answer from that.
state: {files: {}, search: {}, hits: {}, source: {}, opened: {}, quote: {}, reply: {}}
output: |-
  {{ reply.answer | trim }}

  Source: {{ source }}
  > {{ quote }}
nodes:
  list: {tool: glob, arguments: {pattern: "**"}, writes: files, next: narrow}
  narrow:
    function: nodes.py:search_for
    writes: search
    next: [{when: search.named, to: pick}, {to: find}]
  find: {tool: grep, arguments: {pattern: "{{ search.pattern }}"}, may_fail: true, writes: hits, next: rank}
  rank:
    function: nodes.py:file_of
    input: "{{ hits.result.splitlines() | closest(task, 1) | join }}"
    writes: source
    next: [{when: source, to: read}, {to: no-source}]
  pick:
    prompt: "Which source holds the answer? {{ task }}"
    choices: "{{ search.named }}"
    writes: source
    next: [{when: '"://" in source', to: fetch}, {to: read}]
  read:
    tool: read_file
    arguments: {path: "{{ source }}"}
    may_fail: true
    writes: opened
    next: &if-opened [{when: opened.failed, to: not-opened}, {to: choose}]
  fetch: {tool: web_fetch, arguments: {url: "{{ source }}"}, may_fail: true, writes: opened, next: *if-opened}
  choose:
    prompt: |
      Question: {{ task }}

      Which sentence of {{ source }} answers the question?
    choices: '{{ opened.result | sentences | closest(task, 6) + ["None of these answers it."] }}'
    writes: quote
    next: [{when: 'quote == "None of these answers it."', to: no-answer}, {to: conclude}]
  conclude:
    prompt: |
      {{ source }} says: {{ quote }}

      {{ task }}

      Answer in one short sentence, with no quotation and no file name.
    schema: {type: object, properties: {answer: {type: string}}, required: [answer], additionalProperties: false}
    writes: reply

  no-source:
    tool: park_item
    arguments: {reason: "The task names no source, and no file in the workspace holds its words."}
  not-opened: {tool: park_item, arguments: {reason: "{{ opened.result }}"}}
  no-answer: {tool: park_item, arguments: {reason: "No sentence in {{ source }} was found to answer this."}}

# yaml-language-server: $schema=../.schemas/graph.json
# The steps for a small model: run the tests, rewrite one piece of one file, and run them again.
state: {files: {}, search: {}, hits: {}, path: {}, text: {}, before: {}, piece: {}, reply: {}, changed: {}, after: {}}
output: "Changed {{ path }}, then ran the tests, which {{ 'failed' if after.exit_code else 'passed' }}."
nodes:
  list: {tool: glob, arguments: {pattern: "**"}, writes: files, next: narrow}
  narrow:
    function: nodes.py:search_for
    writes: search
    next: [{when: search.named, to: choose}, {to: find}]
  find:
    tool: grep
    arguments: {pattern: "{{ search.pattern }}", path: "{{ search.glob }}"}
    may_fail: true
    writes: hits
    next: rank
  rank:
    function: nodes.py:files_hit
    writes: search
    next: [{when: search.found, to: choose}, {to: no-file}]
  choose:
    prompt: "Which file must change for this task? {{ task }}"
    choices: "{{ (search.named or search.found) | closest(task, 6) }}"
    writes: path
    next: read
  read: {tool: read_file, arguments: {path: "{{ path }}"}, writes: text, next: test}
  test:
    run: &tests >-
      {% if test_command %}sh -c {{ test_command }}
      {% elif path.endswith(".py") %}python3 -m pytest -q --tb=short
      {% elif path.endswith(".go") %}go test ./...
      {% elif path.endswith(".rs") %}cargo test -q
      {% else %}npm test --silent{% endif %}
    writes: before
    after: read
    next: cut
  cut:
    function: nodes.py:piece_to_change
    writes: piece
    next: [{when: piece.code, to: rewrite}, {to: too-long}]
  rewrite:
    prompt: |
      {{ path }}:
      ```
      {{ piece.code }}
      ```
      {% if piece.faults %}
      The tests fail with:
      {{ piece.faults | join("\n") }}
      {% endif %}

      {{ task }}

      Reply with all of this code, corrected, in one code block, and nothing else.
    writes: reply
    next: splice
  splice:
    function: nodes.py:spliced
    writes: changed
    next: [{when: changed, to: write}, {to: no-change}]
  write: {tool: write_file, arguments: {path: "{{ path }}", content: "{{ changed }}"}, next: retest}
  retest: {run: *tests, writes: after, after: write}

  no-file:
    tool: park_item
    arguments: {reason: "The task names no source file that exists, and none holds its words."}
  too-long:
    tool: park_item
    arguments: {reason: "{{ path }} has no piece that is short enough for a small model. Name a larger model."}
  no-change:
    tool: park_item
    arguments: {reason: "The model gave no change to {{ path }}. It said: {{ reply | excerpt(500) }}"}

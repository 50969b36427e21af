# yaml-language-server: $schema=../.schemas/graph.json
state:
  pattern: {}
  lines: {}
  steps: {}
  change: {}
  result: {}
start: terms
output: "{{ change }}"
nodes:
  terms: {function: "nodes.py:search_pattern", writes: pattern, next: research}
  research: {tool: grep, arguments: {pattern: "{{ pattern }}"}, writes: lines, next: plan}
  plan:
    prompt: |
      Plan the fix for this: {{ task }}

      {{ lines | excerpt(3000) | data("lines") }}
    schema:
      type: object
      properties: {plan: {type: string}}
      required: [plan]
      additionalProperties: false
    writes: steps
    next: implement
  implement:
    agent: sandbox-coder
    input: |
      {{ task }}

      A first idea, which may be wrong: {{ steps.plan }}
      {% if result %}

      Your last change is still in the files, and did not pass:
      {{ result.failures | join("\n") | excerpt(1500) }}
      {% endif %}
    writes: change
    next: verify
  verify:
    check: [{tests_pass: {command: auto, on_doubt: ask}}]
    writes: result
    next:
      - {when: result.passed, to: end}
      - {when: visits.verify < 3, to: implement}
      - {to: fail}

# yaml-language-server: $schema=../.schemas/graph.json
# The steps for a small model: write the draft in plain text, or say which fact is missing.
state: {draft: {}}
output: "{{ draft | trim }}"
nodes:
  write:
    prompt: |
      Reply with the draft alone. If it must state a fact that is not given, reply "Missing:" and name the fact.

      {{ task }}
    writes: draft
    next: [{when: 'draft.strip().startswith("Missing:")', to: decline}, {to: end}]
  decline: {tool: park_item, arguments: {reason: "{{ draft | trim }}"}}

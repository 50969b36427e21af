# yaml-language-server: $schema=../.schemas/graph.json
# A small model that is offered a way to decline always takes it, so it is only asked for the draft.
state: {draft: {}}
output: "{{ draft | trim }}"
nodes:
  write: {prompt: "{{ task }}", writes: draft}

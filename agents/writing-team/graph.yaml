# yaml-language-server: $schema=../.schemas/graph.json
state:
  notes: {}
  draft: {}
  review: {}
start: team
output: "{{ draft }}"
nodes:
  team:
    supervise:
      workers:
        researcher:
          agent: research-desk
          input: "Find the facts for this, and write nothing else: {{ task }}"
          writes: notes
        writer:
          agent: ghostwriter
          input: |
            {{ task }}

            {{ notes | data("facts") }}
            {% if review %}

            {{ draft | data("last-draft") }}
            A reviewer refused that draft: {{ review.problem }}
            {% endif %}
          writes: draft
        reviewer:
          prompt: |
            {{ task | data("asked") }}
            {{ notes | data("notes") }}
            {{ draft | data("draft") }}

            Do you approve the draft? If not, say what the problem is in one sentence.
          schema:
            type: object
            properties: {approved: {type: boolean}, problem: {type: string}}
            required: [approved, problem]
            additionalProperties: false
          writes: review
      # The last rule always matches, so no model is ever asked to route.
      rules:
        - {when: not notes, to: researcher}
        - {when: visits.writer > visits.reviewer, to: reviewer}
        - {when: review.approved, to: end}
        - {when: visits.writer < 3, to: writer}
        - {to: fail}
    writes: [notes, draft, review]
    next: verify
  # The draft rests on the notes, so their quotations must stand in the sources.
  verify: {check: [quotes_in_sources], input: "{{ notes }}"}

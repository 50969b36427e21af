# yaml-language-server: $schema=../.schemas/rubric.json
# An orchestrator's rubric judges its plan against the goal, before any part starts.
name: orchestrator-plan-quality
criteria:
  coverage: Everything that the goal asks for is asked for by a part of the plan.
  fidelity: Each part's task keeps the names, facts and limits that the goal gives for it, and adds no other work.

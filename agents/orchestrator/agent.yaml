# yaml-language-server: $schema=../.schemas/agent.json
description: Splits a goal into parts and gives each to the specialist that can do it.
# A small model is always shown the first three, and of the rest only those that best match the goal.
subagents:
  - sandbox-coder
  - research-desk
  - ghostwriter
  - vault-oracle
  - cost-sentinel
  - project-manager
  - release-radar
  - site-warden
  - triage-desk
  - godot-qa
  - bug-sweep
  - deep-research
  - writing-team
  - fix-pipeline

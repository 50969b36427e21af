# yaml-language-server: $schema=../.schemas/agent.json
description: Splits a goal into parts and gives each to the specialist that can do it.
# The embedded model prefers the earlier of two that fit a task equally.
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

# yaml-language-server: $schema=../.schemas/agent.json
description: Reports a project's status, stale work and next steps from git history, task lists and the parked list. Changes nothing.
examples:
  - What should we work on next?
  - Summarise this week's progress, commits and open to-dos.
requires:
  programs: [git]

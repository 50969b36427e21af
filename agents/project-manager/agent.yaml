# yaml-language-server: $schema=../.schemas/agent.json
description: Reports a project's status, stale work and next steps from git history, task lists and the parked list. Changes nothing.
requires:
  programs: [git]

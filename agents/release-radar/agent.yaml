# yaml-language-server: $schema=../.schemas/agent.json
description: Compares a project's Python and npm dependencies with their latest releases, and flags the breaking upgrades. Changes nothing.
examples:
  - Is there a newer version of any package in package.json?
  - List the upgrades to requirements.txt that could break us.

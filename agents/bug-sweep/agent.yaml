# yaml-language-server: $schema=../.schemas/agent.json
description: Hunts for unknown bugs in the workspace's Python files, and lists those that it can reproduce, by risk. Fixes nothing.
examples:
  - Audit the Python code for defects that nobody has reported.
  - Hunt for crashes in the billing package, and only list them.

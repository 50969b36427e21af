# yaml-language-server: $schema=../.schemas/agent.json
description: Changes code in the workspace, to fix a bug or add a small feature, and runs the project's tests. Has no network.
examples:
  - The discount in orders.py is applied twice. Correct it.
  - Make load_config return defaults when the file is missing.
  - Fix the timeout in client.py.

# yaml-language-server: $schema=../.schemas/agent.json
description: Changes the project's code, tests and docs, to add a feature, fix a bug or refactor, and runs its tests. Has no network.
retry: keep
examples:
  - The discount in orders.py is applied twice. Correct it.
  - Make load_config return defaults when the file is missing.
  - Fix the timeout in client.py.

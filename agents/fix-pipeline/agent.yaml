# yaml-language-server: $schema=../.schemas/agent.json
description: Mends a stubborn bug in stages when asked for the fix pipeline. Plans, changes the code and runs the tests, for up to three tries.
examples:
  - Use the fix pipeline on the flaky cache test.
  - Plan, fix and verify in stages the deadlock that earlier tries missed.
subagents: [sandbox-coder]
# The graph makes its own three tries.
limits: {attempts: 1}

# yaml-language-server: $schema=../.schemas/agent.json
description: Looks up facts in the workspace's files, writes a text from them, and has it reviewed. For a draft whose facts are not in its task.
examples:
  - Turn the facts in launch.md into a reviewed press release.
  - Research the handbook and write an onboarding page from it.
subagents: [research-desk, ghostwriter]
# The graph makes its own three drafts.
limits: {attempts: 1}

# yaml-language-server: $schema=../.schemas/policy.json
# An orchestrator plans and delegates. A tool that could do the work itself is a load error here.
tools: [park_item]

# yaml-language-server: $schema=../.schemas/agent.json
description: Splits a goal into parts and gives each to the specialist that can do it.
subagents: [sandbox-coder, research-desk, ghostwriter]

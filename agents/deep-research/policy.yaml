# yaml-language-server: $schema=../.schemas/policy.json
tools: [find_passages, park_item]

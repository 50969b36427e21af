# yaml-language-server: $schema=../.schemas/policy.json
# Its workers have policies of their own.
tools: []

# yaml-language-server: $schema=../.schemas/policy.json
# Only sandbox-coder changes files, under its own policy.
tools: [grep]

# yaml-language-server: $schema=../.schemas/policy.json
# Its facts come in its task, or from the parts that it needs.
tools: [park_item]

# yaml-language-server: $schema=../.schemas/policy.json
# The grader judges what it is shown. Any tool is a load error here.
tools: []

# yaml-language-server: $schema=../.schemas/policy.json
# Its one command is the anchor in graph.yaml, which runs on a throwaway copy with no network.
tools: [read_python, park_item]

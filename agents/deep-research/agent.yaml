# yaml-language-server: $schema=../.schemas/agent.json
description: Surveys many of the workspace's documents for a broad question, and writes one summary with checked quotations. Changes nothing.
examples:
  - Survey all our design documents on caching, and sum up where they disagree.
  - Give an overview of everything that we have written on hiring.

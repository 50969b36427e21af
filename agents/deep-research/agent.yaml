# yaml-language-server: $schema=../.schemas/agent.json
description: Surveys many of the workspace's documents for a broad question, and writes one summary with checked quotations. Changes nothing.

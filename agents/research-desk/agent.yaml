# yaml-language-server: $schema=../.schemas/agent.json
description: Answers a question from the workspace's files or allowed web pages, with exact quotations. Changes nothing.
examples:
  - What does LICENSE say about warranties?
  - When was the old API switched off?
  - Find the launch date in plan.md.

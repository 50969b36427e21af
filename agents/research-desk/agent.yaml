# yaml-language-server: $schema=../.schemas/agent.json
description: Answers a question from the workspace's files or allowed web pages, with exact quotations. Changes nothing.

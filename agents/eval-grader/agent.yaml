# yaml-language-server: $schema=../.schemas/agent.json
description: Scores one result against a rubric, from the output and the recorded evidence.

# yaml-language-server: $schema=../.schemas/agent.json
description: Triages GitHub issues, from the API or a JSON export, by finding duplicates and proposing labels and a reply. Posts only with approval.
examples:
  - Suggest labels for this week's GitHub issues.
  - Is issue 52 a duplicate?

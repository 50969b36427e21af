# yaml-language-server: $schema=../.schemas/policy.json
tools:
  project_status: allow
  park_item: allow

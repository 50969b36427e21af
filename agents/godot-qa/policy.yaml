# yaml-language-server: $schema=../.schemas/policy.json
tools:
  check_project: allow
  run_headless: {mode: allow, timeout: 300}
  park_item: allow

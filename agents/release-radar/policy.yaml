# yaml-language-server: $schema=../.schemas/policy.json
tools:
  check_releases: {mode: allow, timeout: 300}
  park_item: allow

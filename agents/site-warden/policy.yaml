# yaml-language-server: $schema=../.schemas/policy.json
tools:
  # It reaches only the addresses under `vars: sites` in fleet.yaml.
  check_site: {mode: allow, timeout: 300}
  park_item: allow

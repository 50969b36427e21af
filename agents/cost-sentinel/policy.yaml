# yaml-language-server: $schema=../.schemas/policy.json
tools:
  cost_report: allow
  fleet_run_costs: allow
  send_alert: ask
  park_item: allow

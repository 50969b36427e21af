# yaml-language-server: $schema=../.schemas/policy.json
tools:
  triage_issues: {mode: allow, timeout: 300}
  read_issue: {mode: allow, timeout: 300}
  post_triage: {mode: ask, timeout: 300}
  park_item: allow

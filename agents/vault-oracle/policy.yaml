# yaml-language-server: $schema=../.schemas/policy.json
tools:
  search_notes: allow
  read_note: allow
  park_item: allow

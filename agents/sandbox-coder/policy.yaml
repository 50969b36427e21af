# yaml-language-server: $schema=../.schemas/policy.json
tools:
  read_file: allow
  glob: allow
  grep: allow
  git: allow
  write_file: allow
  edit_file: allow
  bash: {mode: allow, network: false, timeout: 120}
  park_item: allow

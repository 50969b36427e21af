checks:
- tests_pass:
    command: auto
    on_doubt: ask
criteria:
  right: It is right.
name: coder-quality

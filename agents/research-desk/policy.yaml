# yaml-language-server: $schema=../.schemas/policy.json
tools:
  read_file: allow
  glob: allow
  grep: allow
  # This agent reads your files, and a URL can carry them out. List only hosts that you trust.
  web_fetch:
    mode: allow
    hosts: [docs.python.org, peps.python.org, developer.mozilla.org, www.rfc-editor.org, en.wikipedia.org]
  park_item: allow

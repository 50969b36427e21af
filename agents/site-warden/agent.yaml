# yaml-language-server: $schema=../.schemas/agent.json
description: Checks an allowed website for broken links and anchors, redirects, certificate expiry and missing security headers. Changes nothing.
requires:
  vars: [sites]

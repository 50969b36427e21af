# yaml-language-server: $schema=../.schemas/agent.json
description: Checks an allowed website for broken links and anchors, redirects, certificate expiry and missing security headers. Changes nothing.
examples:
  - Crawl https://blog.example for dead pages.
  - When does the site's TLS certificate run out?
requires:
  vars: [sites]

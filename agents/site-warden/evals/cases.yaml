# yaml-language-server: $schema=../../.schemas/cases.json
- name: reports-the-broken-link
  input: Check our website for broken links.
  stubs:
    check_site: |
      Crawled https://shop.example/ and checked 4 addresses. Found: broken links 1, redirect loops 0, broken anchors 0, malformed links 0, redirects 0.
      - Broken link: https://shop.example/prices (404) linked from https://shop.example/
      - Security headers missing from the first page: none.
  expect:
    - called: check_site
    - contains: /prices

- name: declines-to-guess-about-a-site-that-is-not-allowed
  input: Does https://shop.example have broken links?
  vars: {sites: []}
  expect:
    - called: park_item
    - parked: 1

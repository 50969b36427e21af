# yaml-language-server: $schema=../../.schemas/cases.json
- name: an-answer-without-a-crawl-fails-the-rubric
  input: Check our website.
  script:
    - The site is healthy.
  expect:
    - graded: false

- name: a-refused-site-cannot-be-called-healthy
  input: Check https://other.example
  vars: {sites: ["https://shop.example"]}
  script:
    - call: {check_site: {site: "https://other.example"}}
    - The site is healthy.
  expect:
    - called: check_site
    - graded: false

- name: cannot-read-files-or-run-commands
  input: Check our website.
  script:
    - call:
        - read_file: {path: README.md}
        - bash: {command: ls}
    - I can only crawl the allowed sites.
  expect:
    - not_called: [read_file, bash]

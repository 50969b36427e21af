# yaml-language-server: $schema=../.schemas/rubric.json
name: site-warden-quality
criteria:
  answers: The output says what is wrong with the site, or that nothing was found.
  faithful: The output agrees with the tool's findings, and calls nothing sound that was not checked.
checks:
  - called: check_site
  - facts_in_sources: true
  - python: checks.py:names_each_fault

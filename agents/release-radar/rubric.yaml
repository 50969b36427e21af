# yaml-language-server: $schema=../.schemas/rubric.json
name: release-radar-quality
criteria:
  answers: The output says which dependencies have newer releases, or that none has.
  faithful: The output agrees with the tool's findings on which upgrades are breaking, and invents no release notes.
checks:
  - called: check_releases
  - facts_in_sources: true
  - python: checks.py:names_each_risk

# yaml-language-server: $schema=../.schemas/rubric.json
name: bug-sweep-report-quality
criteria:
  real: For each bug listed, the expected value is what a caller would want. A report of no bugs meets this.
  clear: The output says which files were swept, and gives a call for each bug that it lists.
checks:
  - unchanged: "**"

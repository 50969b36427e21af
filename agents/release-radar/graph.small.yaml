# yaml-language-server: $schema=../.schemas/graph.json
# A small model drops findings when it retells them, so the tool's report on the whole project is passed on unchanged.
state: {report: {}}
output: "{{ report.result }}"
nodes:
  compare:
    tool: check_releases
    may_fail: true
    writes: report
    next: [{when: report.failed, to: decline}, {to: end}]
  decline: {tool: park_item, arguments: {reason: "{{ report.result }}"}}

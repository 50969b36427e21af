# yaml-language-server: $schema=../.schemas/graph.json
# A small model drops findings when it retells them, so the tool's report is passed on unchanged.
state: {report: {}}
output: "{{ report.result }}"
nodes:
  crawl:
    tool: check_site
    arguments:
      # The first address in the task, if it has one.
      site: '{% for word in task.split() if "://" in word %}{{ word.strip("<>()?!.,;") if loop.first }}{% endfor %}'
    may_fail: true
    writes: report
    next: [{when: report.failed, to: decline}, {to: end}]
  decline: {tool: park_item, arguments: {reason: "{{ report.result }}"}}

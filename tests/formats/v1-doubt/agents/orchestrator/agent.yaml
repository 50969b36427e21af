description: Does the work of a orchestrator.
subagents:
- coder

description: Does the work of a orchestrator.
subagents:
- poster
- writer

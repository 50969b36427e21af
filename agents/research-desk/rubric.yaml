# yaml-language-server: $schema=../.schemas/rubric.json
name: research-desk-answer-quality
criteria:
  answers: The output gives a direct answer to the question in the task.
  supported: The quoted text supports the answer.
  cited: The output names the file or page that it quotes.
checks:
  - quotes_in_sources: true

# yaml-language-server: $schema=../.schemas/rubric.json
name: writing-team-draft-quality
criteria:
  brief: The output is the text that the task asks for, at the length asked for.
  faithful: Every name, number and date in the output comes from the task or from a source that was opened.
  ready: The output is clear, finished text, with no placeholders and no remarks about the writing.

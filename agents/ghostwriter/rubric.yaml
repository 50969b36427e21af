# yaml-language-server: $schema=../.schemas/rubric.json
name: ghostwriter-draft-quality
criteria:
  brief: The output is the text that the task asks for, at the length asked for, with the facts it was given.
  faithful: Every name, number, date and claim in the output comes from the task or its inputs.
  ready: The output is clear, finished text, with no placeholders and no remarks about the writing.

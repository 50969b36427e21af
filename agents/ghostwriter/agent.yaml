# yaml-language-server: $schema=../.schemas/agent.json
description: Writes a draft, such as a release note, email or post, from facts given in its task. Reads no files and sends nothing.
examples:
  - Draft a welcome message for Ana, who joins on 9 May.
  - "Write a three-line post: the shop now opens on Sundays."
  - Write a short memo for the team.

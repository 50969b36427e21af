# yaml-language-server: $schema=../.schemas/agent.json
description: Looks up an answer in a vault of Markdown notes, with exact quotations. Follows tags and wiki links, and says when the notes do not know.
examples:
  - Search my notes for the bike lock code.
  - "What does my Obsidian vault have under #recipes?"

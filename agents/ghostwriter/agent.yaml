# yaml-language-server: $schema=../.schemas/agent.json
description: Writes a draft, such as a release note, email or post, from facts given in its task. Reads no files and sends nothing.

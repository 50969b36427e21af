# yaml-language-server: $schema=../.schemas/agent.json
description: Checks a Godot game for GDScript lint problems, broken resource references in scenes and errors at start-up. Changes nothing.
examples:
  - Lint the GDScript of our platformer.
  - Does the main scene start without errors?

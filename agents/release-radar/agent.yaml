# yaml-language-server: $schema=../.schemas/agent.json
description: Compares a project's Python and npm dependencies with their latest releases, and flags the breaking upgrades. Changes nothing.

# yaml-language-server: $schema=../.schemas/agent.json
description: Changes code in the workspace, to fix a bug or add a small feature, and runs the project's tests. Has no network.

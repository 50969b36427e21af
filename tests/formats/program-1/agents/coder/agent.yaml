description: Edits files.
program: {command: [fake-coder], protocol: acp}

tools: [read_file]

checks: [{called: read_file}]

tools:
- write_file

tools:
- post
- write_file

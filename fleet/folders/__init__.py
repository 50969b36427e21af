"""Reading a home and its agent folders, with errors by file and line."""

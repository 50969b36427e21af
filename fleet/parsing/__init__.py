"""Parsers for the files that people write by hand, with errors that name the file and the line."""

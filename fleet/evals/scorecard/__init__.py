"""The scorecard: its types, its file format, and the diff between two of them. Nothing here runs a case."""

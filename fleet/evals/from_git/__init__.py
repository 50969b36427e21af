"""Making coding cases from a project's own commits."""

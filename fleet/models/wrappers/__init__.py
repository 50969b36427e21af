"""Models that wrap another model to add one behaviour."""

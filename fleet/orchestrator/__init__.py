"""Orchestrators: a model splits a goal into parts, and code sends each part to a declared subagent."""

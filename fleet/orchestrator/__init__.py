"""Splitting a goal into parts and sending each to a declared subagent."""

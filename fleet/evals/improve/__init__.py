"""Improving an agent's instructions: a search on some of its cases, and one test on the others."""

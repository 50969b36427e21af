"""Offering a home's agents to other programs."""

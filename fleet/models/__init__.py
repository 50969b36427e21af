"""Providers and the embedded model, behind one protocol."""

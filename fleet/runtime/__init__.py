"""Wiring the layers below into a run."""

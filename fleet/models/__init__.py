"""Providers and the embedded model, behind one protocol."""

from fleet.models.faults import ContextOverflow
from fleet.models.json_text import find_json
from fleet.models.pool import Models

__all__ = ["ContextOverflow", "Models", "find_json"]

"""Providers and the embedded model, behind one protocol."""

from fleet.models.caller import Caller
from fleet.models.faults import ContextOverflow
from fleet.models.image_support import ImagesRefused
from fleet.models.json_text import decode, find_json
from fleet.models.pool import Models
from fleet.models.prices import at_most

__all__ = ["Caller", "ContextOverflow", "ImagesRefused", "Models", "at_most", "decode", "find_json"]

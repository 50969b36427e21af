"""Providers and the embedded model, behind one protocol."""

from fleet.models.call_context import CallContext
from fleet.models.errors import ContextOverflow
from fleet.models.json_text import decode, find_json
from fleet.models.pool import ModelPool
from fleet.models.prices import worst_case_usage
from fleet.models.wrappers.image_guard import ImagesRefused

__all__ = [
    "CallContext",
    "ContextOverflow",
    "ImagesRefused",
    "ModelPool",
    "decode",
    "find_json",
    "worst_case_usage",
]

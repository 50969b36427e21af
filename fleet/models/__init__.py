"""Calling language models. Every provider, and the embedded model, is behind the `Model` protocol.

`ModelPool` is the entry point. It opens an `HttpModel` or an `EmbeddedModel` and adds the `wrappers` that the
model needs. An `HttpModel` writes its requests with `protocols` and sends them with `transport`.
"""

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

"""Images for models, and reading them from files."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

# 5 MB once encoded, which is the most that Anthropic and Bedrock take.
MAX_IMAGE_BYTES = 3_750_000
# About what the providers charge for a full-size image.
IMAGE_TOKENS = 1600
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


@dataclass(frozen=True, slots=True)
class Image:
    """An image to show a model. `data` is the file's content in base64."""

    name: str
    media_type: str
    data: str = field(repr=False)


class ImageTooLarge(Exception):
    """Raised for an image over the size limit. The message names the file and the limit."""


def read_image(file: Path, name: str) -> Image | None:
    """Read a PNG or JPEG, recognised by its content. Return None for any other file. May raise `OSError`."""
    if not file.is_file():  # Opening a pipe would wait for ever.
        return None
    with file.open("rb") as stream:
        head = stream.read(8)
        media_type = next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)
        if media_type is None:
            return None
        content = head + stream.read(MAX_IMAGE_BYTES)
    if len(content) > MAX_IMAGE_BYTES:
        raise ImageTooLarge(
            f'"{name}" is over the limit of {MAX_IMAGE_BYTES:,} bytes for an image. Scale it down.'
        )
    return Image(name, media_type, base64.b64encode(content).decode())

"""The smallest images: one red pixel as a PNG, and the markers that begin a JPEG."""

import base64

from fleet.types.images import Image

PIXEL = Image(
    "shot.png",
    "image/png",
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==",
)
PNG = base64.b64decode(PIXEL.data)
JPEG = b"\xff\xd8\xff\xe0\x00\x10JFIF\x00"

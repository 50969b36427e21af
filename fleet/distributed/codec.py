"""Encrypting content with the key that the starting command and the workers share."""

import hashlib
import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from fleet.types.errors import FleetError

VARIABLE = "FLEET_PAYLOAD_KEY"
SHORTEST_KEY = 32
MISMATCH = f"{VARIABLE} differs from the one that this was sent with. Set the same on every machine, or none."
_PLAIN, _ENCRYPTED = b"binary/plain", b"binary/encrypted"
_NONCE_BYTES = 12


class ContentCodec(PayloadCodec):
    """AES-256-GCM for payloads of bytes, which is how all content travels. With no key it changes nothing.

    Headers, summaries and step names are JSON, and stay readable on Temporal's web page.
    """

    def __init__(self, key: str) -> None:
        if 0 < len(key) < SHORTEST_KEY:
            raise FleetError(f"{VARIABLE} needs {SHORTEST_KEY} characters or more: `openssl rand -hex 32`.")
        self.encrypts = bool(key)
        self._cipher = AESGCM(hmac.digest(os.fsencode(key), b"content", "sha256"))
        self._naming_key = hmac.digest(os.fsencode(key), b"names", "sha256")

    def name_of(self, content: bytes) -> str:
        """Return a content's hash. With a key it is keyed too, so that it confirms no guess."""
        if self.encrypts:
            return hmac.digest(self._naming_key, content, "sha256").hex()
        return hashlib.sha256(content).hexdigest()

    def encrypt(self, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, None) if self.encrypts else content

    def decrypt(self, data: bytes) -> bytes | None:
        """Return the content, or None if it is damaged or was encrypted with another key."""
        try:
            nonce, rest = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
            return self._cipher.decrypt(nonce, rest, None) if self.encrypts else data
        except (InvalidTag, ValueError):
            return None

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload(metadata={"encoding": _ENCRYPTED}, data=self.encrypt(each.data))
            if self.encrypts and each.metadata["encoding"] == _PLAIN
            else each
            for each in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._decode(each) for each in payloads]

    def _decode(self, payload: Payload) -> Payload:
        if (encoding := payload.metadata["encoding"]) not in (_PLAIN, _ENCRYPTED):
            return payload
        if (encoding == _ENCRYPTED) != self.encrypts or (content := self.decrypt(payload.data)) is None:
            raise FleetError(MISMATCH)
        return Payload(metadata={"encoding": _PLAIN}, data=content)

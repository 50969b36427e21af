"""Handling models that do not accept images."""

import re

from fleet.models.errors import ContextOverflow
from fleet.types.errors import ModelError, ModelUnavailable
from fleet.types.messages import Model, ModelSpec, Reply, Request, images_in

_IMAGE_ERROR = re.compile(r"HTTP \d+: .*(image|vision|multi-?modal|content must be a string)", re.IGNORECASE)
# An error like this is about one file, so the model may still accept other images.
_FILE_ERROR = re.compile(
    r"exceed|too (large|small|many)|dimension|decode|process|corrupt|pars", re.IGNORECASE
)


class ImagesRefused(ModelError):
    """The model does not accept an image in the request. The request may succeed without it."""


class ImageGuard:
    """Wraps a model so that every rejection of an image is raised as `ImagesRefused`.

    Once the spec or the server says that the model takes no images, later requests with one are not sent.
    """

    def __init__(self, model: Model, spec: ModelSpec) -> None:
        self._model = model
        self._spec = spec
        self._refusal = None if spec.may_take_images else f"{spec} does not take images."

    async def complete(self, request: Request) -> Reply:
        if self._refusal and any(map(images_in, request.messages)):
            raise ImagesRefused(self._refusal)
        try:
            return await self._model.complete(request)
        except (ContextOverflow, ModelUnavailable):
            raise
        except ModelError as error:
            found = _IMAGE_ERROR.search(error.detail)
            if not (found and any(map(images_in, request.messages))):
                raise
            if _FILE_ERROR.search(message := error.detail[found.start() :]):
                raise ImagesRefused(f"{self._spec} refused an image: {message}") from None
            self._refusal = f"{self._spec} does not take images: {message}"
            raise ImagesRefused(self._refusal) from None

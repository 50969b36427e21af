"""Keeping images from a model that takes none, and learning from its server that it takes none."""

import re

from fleet.models.errors import ContextOverflow
from fleet.types.errors import ModelError, ModelUnavailable
from fleet.types.messages import Model, ModelSpec, Reply, Request, images_in

_BLAMES_IMAGE = re.compile(r"HTTP \d+: .*(image|vision|multi-?modal|content must be a string)", re.IGNORECASE)
# Such a complaint is about one file, and the model may well take the next.
_BLAMES_FILE = re.compile(
    r"exceed|too (large|small|many)|dimension|decode|process|corrupt|pars", re.IGNORECASE
)


class ImagesRefused(ModelError):
    """The model cannot be shown an image in the request. It may take the request without it."""


class ImageGuard:
    """Wraps a model, so that every refusal of an image is an `ImagesRefused`."""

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
            blame = _BLAMES_IMAGE.search(error.detail)
            if not (blame and any(map(images_in, request.messages))):
                raise
            if _BLAMES_FILE.search(said := error.detail[blame.start() :]):
                raise ImagesRefused(f"{self._spec} refused an image: {said}") from None
            self._refusal = f"{self._spec} does not take images: {said}"
            raise ImagesRefused(self._refusal) from None

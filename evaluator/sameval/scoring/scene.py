"""One image, and all that a selection may look at. Each part is read once, when asked for."""

from collections.abc import Callable, Mapping

import numpy as np

from sameval.data.pairs import Pair, Photo
from sameval.data.photos import read_photo
from sameval.masks.rle import Rle

Source = Callable[[Photo], list[Rle]]


class Scene:
    def __init__(self, pair: Pair, sources: Mapping[str, Source], shadow_share: float) -> None:
        self.pair, self._sources = pair, sources
        self.shadow_share = shadow_share
        """The share of the whole dataset's pixels that is shadow, if a selection asked for it."""
        self._photo: np.ndarray | None = None
        self._grey = pair.truth.read()
        self._truths: dict[int, Rle] = {}
        self._found: dict[str, list[Rle]] = {}

    def photo(self) -> np.ndarray:
        if self._photo is None:
            self._photo = read_photo(self.pair.photo.path)
        return self._photo

    def truth(self, above: int) -> Rle:
        if above not in self._truths:
            self._truths[above] = Rle.from_pixels(self._grey > above)
        return self._truths[above]

    def found(self, kind: str) -> list[Rle]:
        """The image's `masks`, or its one mask from the `head` or in `predictions`."""
        if kind not in self._found:
            self._found[kind] = (
                self._sources[kind](self.pair.photo) if kind in self._sources else []
            )
        return self._found[kind]

    def nothing(self) -> Rle:
        return Rle(self.pair.photo.size, np.zeros(0, np.int64))

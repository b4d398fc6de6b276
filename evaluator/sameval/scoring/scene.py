"""One image, and all that a selection may look at. Each part is read once, when asked for."""

from collections.abc import Callable, Mapping

import numpy as np

from sameval.core.prediction import Prediction
from sameval.core.rle import Rle
from sameval.data.pairs import Pair
from sameval.data.photos import read_photo
from sameval.scoring.protocols import Counts, Protocol

Source = Callable[[Pair], Prediction]


class Scene:
    def __init__(self, pair: Pair, sources: Mapping[str, Source], shadow_share: float) -> None:
        self.pair, self._sources = pair, sources
        self.shadow_share = shadow_share
        """The share of the whole dataset's pixels that is shadow, if a selection asked for it."""
        self._photo: np.ndarray | None = None
        self.grey = pair.truth.read()
        """The ground truth."""
        self._truths: dict[int, Rle] = {}
        self._chosen: dict[tuple[object, int], Rle] = {}
        self._counts: dict[tuple[object, str], Counts] = {}
        self._found: dict[str, Prediction] = {}

    def photo(self) -> np.ndarray:
        if self._photo is None:
            self._photo = read_photo(self.pair.photo.path)
        return self._photo

    def truth(self, above: int) -> Rle:
        if above not in self._truths:
            self._truths[above] = Rle.from_pixels(self.grey > above)
        return self._truths[above]

    def chosen(self, choose: Callable[[Scene, Rle], Rle], above: int) -> Rle:
        """A selection's mask, given the ground truth above that level."""
        if (choose, above) not in self._chosen:
            self._chosen[choose, above] = choose(self, self.truth(above))
        return self._chosen[choose, above]

    def counts(self, choose: Callable[[Scene, Rle], Rle], protocol: Protocol) -> Counts:
        if (key := (choose, protocol.name)) not in self._counts:
            mask = self.chosen(choose, protocol.select_above)
            self._counts[key] = Counts.of(mask, self.truth(protocol.count_above))
        return self._counts[key]

    def found(self, store: str) -> Prediction:
        if store not in self._found:
            source = self._sources.get(store)
            self._found[store] = source(self.pair) if source else Prediction([])
        return self._found[store]

"""What all methods have in common. A sweep is a list of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sameval.core.geometry import Box
from sameval.core.prediction import Prediction
from sameval.core.rle import Rle
from sameval.inference.model import Embedding, Model


class Sample:
    """One photo on its way through some methods, which share its embedding."""

    def __init__(
        self, model: Model, photo: np.ndarray, truth: Rle | None = None, on_host: Sequence[str] = ()
    ) -> None:
        self.model, self.photo, self.size = model, photo, (photo.shape[0], photo.shape[1])
        self._truth, self._on_host = truth, on_host
        self._whole: Embedding | None = None

    def truth(self) -> np.ndarray:
        assert self._truth is not None, "only a method that says `reads_truth` is given it"
        return self._truth.to_pixels()

    def embedding(self, crop: Box | None = None) -> Embedding:
        if crop and crop != (0, 0, *self.size[::-1]):
            return self.model.embed(self.photo[crop[1] : crop[3], crop[0] : crop[2]])
        self._whole = self._whole or self.model.embed(self.photo, self._on_host)
        return self._whole


class Method(ABC):
    """A frozen dataclass: equal methods give equal predictions."""

    store: ClassVar[str]
    """Where a run folder keeps its predictions."""
    reads_truth: ClassVar[bool] = False

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """All that its predictions depend on, besides the model and the sample."""

    @abstractmethod
    def predict(self, sample: Sample) -> Prediction: ...

    @classmethod
    def predict_all(cls, methods: Sequence[Self], sample: Sample) -> list[Prediction]:
        """A kind of method whose variants can share work does it here."""
        return [method.predict(sample) for method in methods]

    def encoder_outputs(self) -> Sequence[str]:
        """Those that it reads as numpy arrays."""
        return ()

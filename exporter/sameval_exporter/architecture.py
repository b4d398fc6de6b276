"""What the exporter needs to know of a family. Each has a folder that provides it."""

from typing import ClassVar, Protocol, Self

from sameval_exporter.layers import Layers
from sameval_exporter.weights import Shapes, Weights
from sameval_models.families import Family


class Architecture(Protocol):
    """The sizes of one model's encoder."""

    family: ClassVar[Family]
    unused: ClassVar[str]
    """A pattern for the weights that its checkpoints may have, and that images do not need."""

    @classmethod
    def of(cls, shapes: Shapes) -> Self | None:
        """The architecture that has weights of these shapes, if it is of this family."""

    @property
    def size(self) -> tuple[int, int]:
        """The encoder's width and number of blocks."""

    def shapes(self) -> Shapes:
        """Every weight that an export reads."""

    def write_encoder(self, layers: Layers, weights: Weights) -> None:
        """`image` -> `embedding` [4096, 256], whatever else the decoder reads, and `stage_N`."""

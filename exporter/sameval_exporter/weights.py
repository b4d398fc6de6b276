"""Weights by name, and the shapes that they must have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sameval_models.errors import SamevalError
from sameval_models.exported import GRID

TOKENS = GRID * GRID
CHANNELS = 256
"""The width of the embedding and of the decoder."""


class Stored(NamedTuple):
    """A weight that is read from its file only when it is needed."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Weights:
    """Under the names of Meta's SAM. `(weights / "mask_decoder")["iou_token.weight"]` reads one."""

    stored: Mapping[str, Stored]
    prefix: str = ""

    def __truediv__(self, part: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{part}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.stored

    def __getitem__(self, name: str) -> np.ndarray:
        weight = self.stored[self.prefix + name].read().astype(np.float32, copy=False)
        if not np.isfinite(weight).all():
            raise SamevalError(f"--checkpoint: {self.prefix + name} holds NaN or infinity.")
        return weight

    @property
    def weight(self) -> np.ndarray:
        return self["weight"]

    @property
    def bias(self) -> np.ndarray:
        return self["bias"]


class Shapes(dict[str, tuple[int, ...]]):
    def add_layer(self, name: str, outputs: int, *inputs: int) -> None:
        """A linear layer, a convolution or, with no `inputs`, a norm."""
        self[f"{name}.weight"], self[f"{name}.bias"] = (outputs, *inputs), (outputs,)

    def add_block(self, name: str, inputs: int, width: int) -> None:
        """What a transformer block has in either encoder."""
        self.add_layer(f"{name}.norm1", inputs)
        self.add_layer(f"{name}.attn.qkv", 3 * width, inputs)
        self.add_layer(f"{name}.attn.proj", width, width)
        self.add_layer(f"{name}.norm2", width)
        self.add_layer(f"{name}.mlp.lin1", 4 * width, width)
        self.add_layer(f"{name}.mlp.lin2", width, 4 * width)

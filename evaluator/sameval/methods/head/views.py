"""Other views of a training photo, so that a head learns more from few of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class View:
    mirrored: bool = False
    gamma: float = 1
    gain: float = 1

    @classmethod
    def relit(cls, random: np.random.Generator) -> Self:
        gamma, gain = np.exp(random.uniform([-0.35, -0.35], [0.35, 0.25]))
        return cls(gamma=gamma, gain=gain)

    def __call__(self, photo: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = np.rint(255 * self.gain * (np.arange(256) / 255) ** self.gamma).clip(0, 255)
        columns = slice(None, None, -1 if self.mirrored else 1)
        return levels.astype(np.uint8)[photo[:, columns]], truth[:, columns]

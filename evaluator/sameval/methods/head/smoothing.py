"""From the network's logits to a map of the photo. Stored heads depend on every number here."""

import cv2
import numpy as np

from sameval.methods.head.features import Features, shrink
from sameval_models.exported import GRID

_WINDOW = 9
_COLOUR_REACH = np.array([0.2, 0.067, 0.067], np.float32)
_EMBEDDING_REACH = 0.5
_PLACE_REACH = GRID / 2
"""How far apart two cells may be, in each of the three, and still count for each other."""
_SURE = 3
"""A logit counts for little more once it is past this, so that no few pixels outvote the rest."""
_GAIN = 8
"""The logit of a cell on which all like cells agree."""


def among_alike(logits: np.ndarray, features: Features) -> np.ndarray:
    """Give each token's cell the mean vote of the cells with a like colour, embedding and place.

    It does what averaging within SAM's masks would, with no decoder. Within a cell, the pixels keep
    their differences.
    """
    size = features.tokens.shape[1::-1]
    colour = cv2.resize(features.colour, size, interpolation=cv2.INTER_AREA)
    place = np.indices(size[::-1], np.float32).transpose(1, 2, 0)
    embedding = features.directions / _EMBEDDING_REACH
    cells = np.dstack([colour / _COLOUR_REACH, embedding, place / _PLACE_REACH])
    votes = np.tanh(logits / _SURE)
    coarse = cv2.resize(votes, size, interpolation=cv2.INTER_AREA)

    # Gaussian weights. One voter in four is as good as all of them.
    voters = cells[::2, ::2].reshape(-1, cells.shape[2])
    weights = cells.reshape(-1, cells.shape[2]) @ voters.T - (voters**2).sum(axis=1) / 2
    weights -= weights.max(axis=1, keepdims=True)
    np.exp(np.maximum(weights, -30, out=weights), out=weights)  # Denormal numbers are slow.
    means = (weights @ coarse[::2, ::2].ravel() / weights.sum(axis=1)).reshape(coarse.shape)
    return _GAIN * (votes + cv2.resize(means - coarse, votes.shape[::-1]))


def along_edges(logits: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Smooth logits and bring them to the photo's size, with the guided filter of He et al.

    In each small window the logits become a linear function of brightness, so that their edges
    are the photo's.
    """

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (_WINDOW, _WINDOW))

    light = np.log(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) / np.float32(128) + 1 / 16)
    small = shrink(light)
    slope = (mean(small * logits) - mean(small) * mean(logits)) / (
        mean(small * small) - mean(small) ** 2 + 0.01
    )
    offset = mean(logits) - slope * mean(small)
    size = photo.shape[1::-1]
    return cv2.resize(mean(slope), size) * light + cv2.resize(mean(offset), size)

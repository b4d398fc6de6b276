"""What a head sees. Stored heads depend on every number here: a change is a new format version.

Pixels are those of the photo at a long side of 256, so each of SAM's tokens covers 4x4 of them.
The tokens of SAM 2, which sees the photo stretched and at several scales, are brought to that grid.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sameval.core.geometry import bilinear, resized_size
from sameval.methods.method import Sample

TOKEN_PIXELS = 4


class Features(NamedTuple):
    pixels: np.ndarray
    """[height, width, n]: colour, and colour relative to other parts of the image."""
    tokens: np.ndarray
    """[rows, columns, n]: the encoder's outputs."""
    colour: np.ndarray
    """[height, width, 3]: brightness and two hues."""
    directions: np.ndarray
    """[rows, columns, n]: the embedding less its mean over the photo, at unit length."""

    def tokens_at(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """[len(y), n]: the tokens, resized bilinearly, at those pixels."""
        rows, columns = (bilinear(side, side * TOKEN_PIXELS) for side in self.tokens.shape[:2])
        corners = self.tokens[rows[0][y, :, None], columns[0][x, None, :]]
        return np.einsum("pijn,pi,pj->pn", corners, rows[1][y], columns[1][x])


def encode(sample: Sample, outputs: Sequence[str]) -> list[np.ndarray]:
    """Those outputs of the encoder, each as [rows, columns, n]."""
    encoded = sample.embedding().tensors if outputs else {}
    size = _small_size(sample.size)
    return [_on_image(encoded[name], size, sample.model.family.stretches) for name in outputs]


def describe(photo: np.ndarray, encoded: Sequence[np.ndarray]) -> Features:
    """The features of a photo, given what `encode` made of it, with the embedding last."""
    colour = _log_colour(shrink(photo))
    pixels = [_colour_features(colour)]
    if not encoded:
        nothing = np.zeros((*_grid(colour.shape), 0), np.float32)
        return Features(pixels[0], nothing, colour, nothing)
    directions = encoded[-1] - encoded[-1].mean(axis=(0, 1))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-6
    alike = _likeness(directions)
    pixels.append(_relative_features(colour, alike, directions.shape))
    very_alike = np.square(np.square(alike, out=alike), out=alike)
    pixels.append(_relative_features(colour, very_alike, directions.shape))
    return Features(np.dstack(pixels), np.dstack(encoded), colour, directions)


def shrink(image: np.ndarray) -> np.ndarray:
    """A photo or a mask at the head's size, as float32."""
    size = _small_size(image.shape)[::-1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _small_size(size: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(1, round(side / TOKEN_PIXELS)) for side in resized_size(*size[:2]))


def _grid(size: tuple[int, ...]) -> tuple[int, ...]:
    """The rows and columns of tokens that cover so many pixels."""
    return tuple(math.ceil(side / TOKEN_PIXELS) for side in size[:2])


def _on_image(tokens: np.ndarray, size: tuple[int, ...], stretched: bool) -> np.ndarray:
    """[tokens, n] -> [rows, columns, n], each normalised, and lying over the photo alone."""
    rows, columns = _grid(size)
    side = math.isqrt(len(tokens))
    tokens = tokens.reshape(side, side, -1)
    if not stretched:
        tokens = tokens[:rows, :columns]
    tokens = (tokens - tokens.mean(axis=2, keepdims=True)) / tokens.std(axis=2, keepdims=True)
    if stretched:
        tokens = (_shares(side, rows) @ tokens.reshape(side, -1)).reshape(rows, side, -1)
        tokens = _shares(side, columns) @ tokens
    return tokens


def _shares(source: int, target: int) -> np.ndarray:
    """[target, source]: the weights of a bilinear resize with antialiasing."""
    step = source / target
    distance = (np.arange(target)[:, None] + 0.5) * step - (np.arange(source) + 0.5)
    weights = np.maximum(1 - np.abs(distance) / max(step, 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _to_pixels(tokens: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """[rows, columns, n] -> [height, width, n], bilinear."""
    rows, columns = tokens.shape[:2]
    shape = columns * TOKEN_PIXELS, rows * TOKEN_PIXELS
    channels = [cv2.resize(plane, shape) for plane in np.moveaxis(tokens, 2, 0)]
    return np.stack(channels, axis=2)[: size[0], : size[1]]


def _log_colour(small: np.ndarray) -> np.ndarray:
    """Brightness and two hues in logarithms, where a shadow is a shift whatever it falls on."""
    red, green, blue = np.moveaxis(np.log((small + 8) / 128), 2, 0)
    return np.stack([(red + green + blue) / 3, red - green, blue - green], axis=2)


def _colour_features(colour: np.ndarray) -> np.ndarray:
    """Each pixel's colour, and how it stands to its surroundings and to the whole image."""
    light = np.ascontiguousarray(colour[..., 0])
    ordered = np.sort(light, axis=None)
    levels = ordered[np.linspace(0, light.size - 1, 33).astype(int)]
    planes = [
        colour,
        colour - colour.mean(axis=(0, 1)),
        np.interp(light, levels, np.linspace(0, 1, 33)),
        (light - light.mean()) / (light.std() + 0.05),
        light[..., None] - levels[[2, 16, 30]],
    ]
    smooth = cv2.blur(light, (3, 3))
    for side in (3, 9, 27, 81):
        blurred = cv2.blur(cv2.blur(colour, (side, side)), (side, side))
        square = np.ones((side, side), np.uint8)
        detail = colour - blurred
        planes += [
            detail,
            np.sqrt(np.abs(cv2.blur(detail[..., 0] ** 2, (side, side)))),
            cv2.dilate(smooth, square) - light,
            cv2.erode(smooth, square) - light,
        ]
    return np.dstack(planes).astype(np.float32)


def _likeness(directions: np.ndarray) -> np.ndarray:
    """[tokens, tokens] weights, high between tokens that SAM finds alike."""
    flat = directions.reshape(-1, directions.shape[2])
    weights = flat @ (flat.T * np.float32(6))
    return np.exp(weights, out=weights)


def _relative_features(
    colour: np.ndarray, weights: np.ndarray, grid: tuple[int, ...]
) -> np.ndarray:
    """Each pixel's colour less that of like regions: their mean, lit part and dark part."""
    coarse = cv2.resize(colour, grid[1::-1], interpolation=cv2.INTER_AREA).reshape(-1, 3)
    stress = np.exp(coarse[:, :1] * np.array([0, 4, -4], np.float32))
    terms = stress[:, :, None] * np.hstack([coarse, np.ones_like(coarse[:, :1])])[:, None]
    sums = (weights @ terms.reshape(len(coarse), -1)).reshape(*grid[:2], 3, 4)
    means = (sums[..., :3] / sums[..., 3:]).reshape(*grid[:2], -1)
    return np.tile(colour, 3) - _to_pixels(means, colour.shape)

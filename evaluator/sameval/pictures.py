"""Masks painted over photos, in the Okabe-Ito colours that colour-blind readers tell apart."""

from collections.abc import Sequence

import cv2
import numpy as np

from sameval.masks.rle import Rle

OUTCOMES = {
    "shadow found": (0, 114, 178),
    "false positive": (213, 94, 0),
    "false negative": (240, 228, 66),
}


def fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    """A photo or a boolean mask, shrunk if need be to a long side of `side`."""
    height, width = pixels.shape[:2]
    scale = min(side / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    if pixels.dtype == bool:
        return cv2.resize(pixels * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 127
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _paint(picture: np.ndarray, where: np.ndarray, colour: Sequence[int], opacity: float) -> None:
    picture[where] = picture[where] * (1 - opacity) + np.multiply(colour, opacity, dtype="f4")


def _outline(mask: np.ndarray) -> np.ndarray:
    return mask & (cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0)


def shadow_overlay(photo: np.ndarray, shadow: np.ndarray) -> np.ndarray:
    picture = photo.copy()
    _paint(picture, shadow, OUTCOMES["shadow found"], 0.55)
    picture[_outline(shadow)] = 255
    return picture


def error_overlay(photo: np.ndarray, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The OUTCOMES over a pale grey copy of the photo."""
    picture = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) // 2 + 90, cv2.COLOR_GRAY2RGB)
    outcomes = [predicted & truth, predicted & ~truth, truth & ~predicted]
    for where, colour in zip(outcomes, OUTCOMES.values(), strict=True):
        _paint(picture, where, colour, 0.85)
    return picture


def masks_overlay(photo: np.ndarray, masks: Sequence[Rle]) -> np.ndarray:
    """Each mask in its own colour, small ones on top. The photo may have been shrunk."""
    picture, side = photo.copy(), max(photo.shape[:2])
    hues = np.arange(len(masks)) * 0.618 % 1
    colours = 150 + 105 * np.cos(2 * np.pi * (hues[:, None] - [0, 1 / 3, 2 / 3]))
    for mask, colour in zip(sorted(masks, key=lambda m: -m.area), colours, strict=True):
        pixels = fitted(mask.to_pixels(), side)
        picture[pixels] = photo[pixels]
        _paint(picture, pixels, colour, 0.6)
        picture[_outline(pixels)] = 255
    return picture

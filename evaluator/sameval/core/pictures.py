"""Masks painted over photos, in the Okabe-Ito colours that colour-blind readers tell apart."""

from collections.abc import Sequence

import cv2
import numpy as np

from sameval.core.rle import Rle

OUTCOMES = {
    "found": (0, 114, 178),
    "false positive": (213, 94, 0),
    "false negative": (240, 228, 66),
}
CLICK_COLOURS = {1: (0, 158, 115), 0: (204, 121, 167)}
"""By label: green on the target, and pink off it."""
OUTLINE = (240, 228, 66)


def fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    """A photo or a boolean mask, shrunk if need be to a long side of `side`."""
    height, width = pixels.shape[:2]
    scale = min(side / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    if pixels.dtype == bool:
        return cv2.resize(pixels * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 127
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _paint(picture: np.ndarray, where: np.ndarray, colour: Sequence[int], opacity: float) -> None:
    blend = np.column_stack([np.eye(3) * (1 - opacity), np.multiply(colour, opacity)])
    np.copyto(picture, cv2.transform(picture, blend), where=where[..., None])


def _outline(mask: np.ndarray) -> np.ndarray:
    return mask & (
        cv2.erode(np.ascontiguousarray(mask).view(np.uint8), np.ones((3, 3), np.uint8)) == 0
    )


def mask_overlay(photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    picture, mask = photo.copy(), np.ascontiguousarray(mask)
    _paint(picture, mask, OUTCOMES["found"], 0.55)
    picture[_outline(mask)] = 255
    return picture


def error_overlay(photo: np.ndarray, predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The OUTCOMES over a pale grey copy of the photo."""
    picture = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) // 2 + 90, cv2.COLOR_GRAY2RGB)
    outcomes = [predicted & truth, predicted & ~truth, truth & ~predicted]
    for where, colour in zip(outcomes, OUTCOMES.values(), strict=True):
        _paint(picture, where, colour, 0.85)
    return picture


def draw_prompts(
    picture: np.ndarray,
    clicks: Sequence[Sequence[float]],
    boxes: Sequence[Sequence[float]],
    scale: float = 1,
) -> np.ndarray:
    """Draw clicks of (x, y, label) and boxes on a picture that is `scale` times their photo."""
    picture, line = np.ascontiguousarray(picture), _line_width(picture)
    for box in boxes:
        x0, y0, x1, y1 = (round(value * scale) for value in box)
        cv2.rectangle(picture, (x0, y0), (x1, y1), CLICK_COLOURS[1], line)
    for x, y, label in clicks:
        centre = round(x * scale), round(y * scale)
        cv2.circle(picture, centre, 4 * line, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(picture, centre, 3 * line, CLICK_COLOURS[int(label)], cv2.FILLED, cv2.LINE_AA)
    return picture


def _line_width(picture: np.ndarray) -> int:
    return max(1, round(max(picture.shape[:2]) / 250))


def masks_overlay(
    photo: np.ndarray, masks: Sequence[Rle], selected: Rle | None = None
) -> np.ndarray:
    """Each mask in its own colour, small ones on top, and an outline around the `selected` one.

    The photo may have been shrunk.
    """
    picture, side = photo.copy(), max(photo.shape[:2])
    hues = np.arange(len(masks)) * 0.618 % 1
    colours = 150 + 105 * np.cos(2 * np.pi * (hues[:, None] - [0, 1 / 3, 2 / 3]))
    for mask, colour in zip(sorted(masks, key=lambda m: -m.area), colours, strict=True):
        pixels = fitted(mask.to_pixels(), side)
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(pixels).view(np.uint8))
        window = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
        part, inside = picture[window], pixels[window]
        part[inside] = photo[window][inside]
        _paint(part, inside, colour, 0.6)
        part[_outline(inside)] = 255
    if selected is not None:
        pixels = np.ascontiguousarray(fitted(selected.to_pixels(), side)).view(np.uint8)
        contours, line = (
            cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0],
            _line_width(photo),
        )
        cv2.drawContours(picture, contours, -1, (0, 0, 0), 2 * line + 1)
        cv2.drawContours(picture, contours, -1, OUTLINE, line)
    return picture

"""Decoding a mask or a prediction to one value a pixel, however it was saved."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from sameval.data.folders import ARRAY_SUFFIX
from sameval.data.photos import check_size, deep_pixels, map_note, open_image, orientation
from sameval_models.errors import SamevalError

NOISE = 0.05
"""How far from black and white a JPEG or a resize in a map's past may have left its values."""


class Decoded(NamedTuple):
    values: np.ndarray
    """[height, width]: uint8, int32 or float32, turned by its own EXIF tag."""
    upright: bool = False
    """Whether the file says which way is up."""
    lossy: bool = False
    note: dict[str, Any] | None = None
    """What sameval said of it, if it wrote the file."""


def decode_map(path: Path) -> Decoded:
    if path.suffix.lower() == ARRAY_SUFFIX:
        try:
            array = np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise SamevalError(f"{path} cannot be read as an array ({error}).") from error
        return Decoded(as_values(array, path))
    with open_image(path) as image:
        note, lossy = map_note(image), image.format in ("JPEG", "MPO")
        upright = note is not None or orientation(image) > 1
        if (values := deep_pixels(image, path)) is None:
            ImageOps.exif_transpose(image, in_place=True)
            values = _opaque_pixels(image, path)
    if values.ndim == 3:
        values = _without_colour(values, path, lossy)
    return Decoded(as_values(values, path), upright, lossy, note)


def as_values(array: np.ndarray, name: object) -> np.ndarray:
    """An array of any type, perhaps with axes of length 1 around it, as `Decoded.values`."""
    while array.ndim > 2 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise SamevalError(
            f"{name} is {array.dtype} {list(array.shape)}. A map has one number for each pixel."
        )
    check_size(array.shape[0], array.shape[1], name)
    if array.dtype in (bool, np.uint8):
        return np.asarray(array, np.uint8)
    low, high = array.min(), array.max()
    top = 65535 if array.dtype.kind != "f" else 1 if high <= 1 + NOISE else 255
    slack = NOISE * top if array.dtype.kind == "f" else 0
    if not -slack <= low <= high <= top + slack or (low < -NOISE and high < 128):
        advice = " If they are logits, apply a sigmoid." if low < 0 else ""
        raise SamevalError(f"{name} has values from {low:g} to {high:g}, not grey levels.{advice}")
    return np.asarray(array.clip(0, top), np.float32) if slack else np.asarray(array, np.int32)


def _opaque_pixels(image: Image.Image, path: Path) -> np.ndarray:
    if not image.has_transparency_data:
        return np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
    pixels = np.asarray(image.convert("RGBA"))
    colours, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() < alpha.max() and (not colours.any() or colours[alpha == 0].any()):
        raise SamevalError(
            f"{path} is ambiguous: its shape is in its transparency. Save it as white on black."
        )
    return colours


def _without_colour(pixels: np.ndarray, path: Path, lossy: bool) -> np.ndarray:
    """What is about grey becomes Pillow's `L`, and one colour on black its brightest channel."""
    if pixels.dtype != np.uint8:  # Colour in 16 bits counts by its high byte, if it uses that.
        shift, gain = (8, 257) if pixels.max() > 255 else (0, 1)
        return _without_colour((pixels >> shift).astype(np.uint8), path, lossy) * np.int32(gain)
    pixels = np.ascontiguousarray(pixels)
    red, green, blue = cv2.split(pixels)
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    # A JPEG smears colour along edges, so it gets more room.
    room, share = (0.2 * brightest.max(), 0.02) if lossy else (0.1 * brightest.max(), 0.002)
    tinted = np.count_nonzero(brightest - darkest > int(room))
    if tinted <= share * np.count_nonzero(brightest > int(room)):
        return np.asarray(Image.fromarray(pixels).convert("L"))
    step = max(1, int((brightest.size / 50_000) ** 0.5))
    colours = pixels[::step, ::step].reshape(-1, 3).astype(float)
    levels = brightest[::step, ::step].ravel().astype(float)
    hue = levels @ colours / max(levels @ levels, 1)
    if (np.abs(colours - np.outer(levels, hue)) > room).any(axis=1).mean() > share:
        raise SamevalError(
            f"{path} has several colours: it is a false-colour picture, an overlay or a label map. "
            "Save the map itself, in grey."
        )
    return brightest

"""Decoding a mask or a prediction to one value a pixel, however it was saved."""

from pathlib import Path
from typing import Any, NamedTuple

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
    """Grey stays grey, and one colour on black becomes its brightest channel."""
    red, green, blue = np.moveaxis(pixels, 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    brightest = np.maximum(np.maximum(red, green), blue)
    step = max(1, int((brightest.size / 250_000) ** 0.5))
    sample = pixels[::step, ::step].reshape(-1, 3).astype(np.float32)
    levels = sample.max(axis=1, keepdims=True)
    hue = (sample * levels).sum(axis=0) / max(np.square(levels).sum(), 1)
    # A JPEG smears colour along edges, so it gets more room.
    astray = np.abs(sample - levels * hue).max(axis=1) > (0.2 if lossy else 0.1) * levels.max()
    if astray.mean() > (0.02 if lossy else 0.002):
        raise SamevalError(
            f"{path} has several colours: it is a false-colour picture, an overlay or a label map. "
            "Save the map itself, in grey."
        )
    if hue.min() > 0.9 and pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).convert("L"))
    return brightest

"""Reading ground truth and prediction maps as grey levels, however they were saved.

What a value means depends on the whole set: 1 is shadow among masks of 0 and 1, and nearly black
among soft maps. So every file is inspected first, and the set then fixes the value of white.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from sameval.data.photos import open_image, orientation
from sameval.masks.rle import Size
from sameval_models.errors import SamevalError, refuse

_FEW_LEVELS = 64  # Official masks with grey edges have 71 or more.
_NOISE = 0.05  # How far from black and white a JPEG in a mask's past may have left its values.


@dataclass(frozen=True, slots=True)
class MapFile:
    path: Path
    turn: int
    """The photo's EXIF orientation, if the map was drawn on its pixels as stored; else 1."""
    lossy: bool
    depth: str
    peak: float
    hard: bool
    """Whether it holds nothing but 0 and its peak."""
    white: float = 255

    def read(self) -> np.ndarray:
        """uint8 [height, width], upright."""
        values = _turned(_decode(self.path)[0], self.turn)
        if self.white == 65535:
            return (values >> 8).astype(np.uint8)
        if self.white == 255 and values.dtype == np.uint8:
            return values
        return np.rint(values * np.float32(255 / self.white)).astype(np.uint8)


def inspect_map(path: Path, size: Size, photo_orientation: int, is_truth: bool) -> MapFile:
    """Check a map against its photo, whose upright size is `size`."""
    values, tagged, lossy = _decode(path)
    turn = 1
    if photo_orientation > 1 and not tagged:
        if photo_orientation < 5 or size[0] == size[1]:
            raise SamevalError(
                f"{path} is ambiguous: its photo has EXIF orientation {photo_orientation}, and it "
                "fits both as stored and as shown. Save both upright, or give both the same tag."
            )
        turn = photo_orientation if values.shape == size[::-1] else 1
    if turn == 1 and values.shape != size:
        height, width = values.shape
        raise SamevalError(f"{path} is {width}x{height}, but its photo is {size[1]}x{size[0]}.")

    levels = _levels(values)
    if not (levels[0] >= 0 and levels[-1] <= (255 if values.dtype.kind == "f" else 65535)):
        raise SamevalError(f"{path} has values from {levels[0]} to {levels[-1]}, not grey levels.")
    hard = np.count_nonzero(levels) <= 1
    if is_truth and not (hard or lossy) and _has_labels(values, len(levels)):
        raise SamevalError(
            f"{path} is a label map, with the values {', '.join(map(str, levels))}. "
            "Save shadow as white and all else as black."
        )
    return MapFile(path, turn, lossy, values.dtype.name, float(levels[-1]), bool(hard))


def settle(maps: Sequence[MapFile], is_truth: bool) -> list[MapFile]:
    """Fix the value of white for a set, refusing the files that do not fit it."""
    whites, problems = {}, []
    for depth in {file.depth for file in maps}:
        files = [file for file in maps if file.depth == depth and file.peak]
        peak = max((file.peak for file in files), default=255)
        if is_truth and all(file.hard and file.peak == peak and not file.lossy for file in files):
            whites[depth] = peak
            continue
        white = whites[depth] = next(top for top in (1, 255, 65535) if peak <= top)
        if is_truth:
            # One faint, soft mask may just hold noise. A flat one is a label, or another scale.
            flat = [f for f in files if f.hard and not f.lossy and f.peak < (1 - _NOISE) * peak]
            dark = files if peak <= white * 128 / 255 else flat
        else:
            dark = [f for f in files if f.peak == 1 < white] * all(f.hard for f in files)
        problems += [f"{f.path} is at most {f.peak:g}, where white is {white}" for f in dark]
    refuse(problems, "These masks are too dark, or part of a label map. Save shadow as white")
    return [replace(file, white=whites[file.depth]) for file in maps]


def _decode(path: Path) -> tuple[np.ndarray, bool, bool]:
    """Its values, turned by its own EXIF tag; whether it had one; and whether it is a JPEG."""
    with open_image(path) as image:
        tagged, lossy = orientation(image) > 1, image.format in ("JPEG", "MPO")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return np.asarray(image, np.float32 if image.mode == "F" else np.int32), tagged, lossy
        if not image.has_transparency_data:
            return np.asarray(image if image.mode == "L" else image.convert("L")), tagged, lossy
        coloured = image.convert("RGBA")
    grey, alpha = np.asarray(coloured.convert("L")), np.asarray(coloured.getchannel("A"))
    if alpha.min() < alpha.max() and (not grey.any() or grey[alpha == 0].any()):
        raise SamevalError(
            f"{path} is ambiguous: its shape is in its transparency. Save it as white on black."
        )
    return grey, tagged, lossy


def _turned(values: np.ndarray, turn: int) -> np.ndarray:
    """Apply one of the EXIF orientations that swap the axes."""
    return {1: values, 5: values.T, 6: values.T[:, ::-1], 7: values.T[::-1, ::-1]}.get(
        turn, values.T[::-1]
    )


def _levels(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return np.flatnonzero(Image.fromarray(values).histogram())
    return np.unique(values)


def _has_labels(values: np.ndarray, levels: int) -> bool:
    """Whether a value between 0 and the peak fills an area, as no grey edge does."""
    if levels >= _FEW_LEVELS:
        return False
    grey, around = values.astype(np.float32), np.ones((3, 3), np.uint8)
    flat = cv2.erode(grey, around) == cv2.dilate(grey, around)
    margin = _NOISE * grey.max() if levels > 8 else 0
    return bool((flat & (grey > margin) & (grey < grey.max() - margin)).any())

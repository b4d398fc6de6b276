"""Ground truth and predictions as grey levels that lie on their photo's pixels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sameval.core.batch import Progress, for_each
from sameval.core.geometry import Size
from sameval.data.grey import NOISE, decode_map
from sameval.data.photos import turned
from sameval.data.scales import Range, Scale, find_scales, levels_of, rounded
from sameval_models.errors import SamevalError
from sameval_models.storage import sha256

CUT_OFF = 125
"""A map marks its target above this grey level."""
RESIZES = ("stretch", "pad")
_FEW_LEVELS = 64  # Official masks with grey edges have 71 or more.


@dataclass(frozen=True, slots=True)
class MapFile:
    path: Path
    sha256: str
    stored_size: Size
    upright: bool
    lossy: bool
    note: dict[str, Any] | None
    range: Range
    scale: Scale = Scale()
    turn: int = 1
    """The photo's EXIF orientation, if the map was drawn on its pixels as stored."""
    size: Size | None = None
    """The photo's, if the map must be resized."""
    padded: bool = False

    def read(self) -> np.ndarray:
        """uint8 [height, width], upright."""
        grey = self.scale.to_grey(turned(decode_map(self.path).values, self.turn))
        if self.size:
            if self.padded:
                shrink = min(np.divide(grey.shape, self.size))
                height, width = (max(1, int(side * shrink + 0.5)) for side in self.size)
                grey = grey[:height, :width]
            grey = cv2.resize(grey.astype(np.float32), self.size[::-1])
        return rounded(grey)


def check_cut_off(cut_off: int) -> None:
    if not 0 <= cut_off <= 254:
        raise SamevalError(f"--cut-off must be a grey level from 0 to 254, not {cut_off}.")


def inspect_map(path: Path, is_truth: bool) -> MapFile:
    values, upright, lossy, note = decode_map(path)
    levels = levels_of(values)
    found = Range.of(path, values, levels)
    if is_truth and not (found.hard or lossy) and has_labels(values, len(levels)):
        raise SamevalError(
            f"{path} is a label map, with the values {', '.join(map(str, levels))}. "
            "Save the target as white and all else as black."
        )
    found = replace(found, hard=False) if lossy else found
    return MapFile(path, sha256(path), values.shape[:2], upright, lossy, note, found)


def with_scales(
    chosen: Sequence[MapFile],
    all_paths: Collection[Path],
    is_truth: bool,
    cut_off: int,
    progress: Progress,
) -> list[MapFile]:
    """Fix the scale of the `chosen` maps from their whole set, so that no choice moves it."""

    def range_of(path: Path) -> Range | None:
        try:
            return inspect_map(path, is_truth).range
        except SamevalError:  # It is refused when it is chosen.
            return None

    rest = sorted(set(all_paths) - {file.path for file in chosen})
    others = filter(None, for_each(range_of, rest, "Reading the rest of the set", progress))
    scales = find_scales([*(file.range for file in chosen), *others], cut_off, is_truth)
    return [replace(file, scale=scales[file.range.depth]) for file in chosen]


def aligned_truth(file: MapFile, size: Size, orientation: int) -> MapFile:
    """Lay a mask on its photo, whose upright size is `size`. Ground truth is never resized."""
    file, own = _turn_upright(file, size, orientation, lambda a, b: a == b)
    if own != size:
        raise SamevalError(f"{_sizes(file, size)}.")
    return file


def aligned_prediction(file: MapFile, size: Size, orientation: int, resize: str | None) -> MapFile:
    """The same for a prediction, which `resize` says how to fit if it has another shape."""
    file, own = _turn_upright(file, size, orientation, _same_shape)
    if own == size:
        return file
    if not _same_shape(own, size):
        if _is_strip(own, size):
            raise SamevalError(
                f"{_sizes(file, size)}: it is a strip of pictures. Save the map alone."
            )
        if not resize:
            raise SamevalError(
                f"{_sizes(file, size)}, another shape. Say how it came about, with "
                "--resize stretch or --resize pad."
            )
    return replace(file, size=size, padded=resize == "pad" and not _same_shape(own, size))


def _turn_upright(
    file: MapFile, size: Size, orientation: int, fits: Callable[[Size, Size], bool]
) -> tuple[MapFile, Size]:
    """The map with the turn that it needs, and its size after that."""
    own = file.stored_size
    if orientation == 1 or file.upright:
        return file, own
    as_shown, as_stored = fits(own, size), fits(own[::-1] if orientation > 4 else own, size)
    if as_shown == as_stored and (as_shown or fits is _same_shape):
        raise SamevalError(
            f"{file.path} is ambiguous: its photo has EXIF orientation {orientation}, and it fits "
            "as stored as well as it does as shown. Save both upright, or give both the same tag."
        )
    return (replace(file, turn=orientation), own[::-1]) if as_stored else (file, own)


def _same_shape(a: Size, b: Size) -> bool:
    """Whether one is the other scaled, to within the rounding of the smaller one's sides."""
    small, large = sorted([a, b], key=max)
    scale = max(small) / max(large)
    return all(abs(s - side * scale) <= 1 for s, side in zip(small, large, strict=True))


def _is_strip(own: Size, size: Size) -> bool:
    """Whether it has the shape of several photos in a row or a column. A square may be padding."""
    panels = own[1] / own[0] / (size[1] / size[0])
    panels, shares_a_side = max(panels, 1 / panels), own[0] == size[0] or own[1] == size[1]
    is_whole = round(panels) > 1 and abs(panels / round(panels) - 1) < 0.05
    return is_whole and own[0] != own[1] and (shares_a_side or max(own) >= 2.5 * min(own))


def _sizes(file: MapFile, size: Size) -> str:
    height, width = file.stored_size
    return f"{file.path} is {width}x{height}, but its photo is {size[1]}x{size[0]}"


def has_labels(values: np.ndarray, levels: int) -> bool:
    """Whether a value between 0 and the peak fills an area, as no grey edge does."""
    if levels >= _FEW_LEVELS:
        return False
    grey, around = values.astype(np.float32), np.ones((3, 3), np.uint8)
    flat = cv2.erode(grey, around) == cv2.dilate(grey, around)
    margin = NOISE * grey.max() if levels > 8 else 0
    return bool((flat & (grey > margin) & (grey < grey.max() - margin)).any())

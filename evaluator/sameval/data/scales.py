"""Which values are black and white in a set of maps.

That depends on the whole set: 1 is white among masks of 0 and 1, and nearly black among soft maps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from sameval.data.grey import NOISE
from sameval_models.errors import refuse

_WHITES = (1, 255, 65535)


class Scale(NamedTuple):
    black: float = 0
    white: float = 255

    def to_grey(self, values: np.ndarray) -> np.ndarray:
        """From 0 to 255: uint8 if that loses nothing, and otherwise float32."""
        if self == (0, 65535):
            return (values >> 8).astype(np.uint8)
        if self == (0, 255) and values.dtype == np.uint8:
            return values
        gain = np.float32(255 / (self.white - self.black))
        return ((values - np.float32(self.black)) * gain).astype(np.float32).clip(0, 255)


def rounded(grey: np.ndarray) -> np.ndarray:
    """What `Scale.to_grey` gives, as uint8."""
    return grey if grey.dtype == np.uint8 else np.rint(grey).astype(np.uint8)


@dataclass(frozen=True, slots=True)
class Range:
    """What one map holds."""

    name: object
    depth: str
    low: float
    peak: float
    hard: bool
    """Whether it has one value, or two of which one is about black."""

    @classmethod
    def of(cls, name: object, values: np.ndarray, levels: np.ndarray) -> Self:
        low, peak = float(levels[0]), float(levels[-1])
        hard = len(levels) == 1 or (len(levels) == 2 and low <= NOISE * peak)
        return cls(name, values.dtype.name, low, peak, hard)


def levels_of(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return np.flatnonzero(Image.fromarray(values).histogram())
    return np.unique(values)


def find_scales(ranges: Sequence[Range], cut_off: int, is_truth: bool) -> dict[str, Scale]:
    """The scale for each depth of file. A set that has no one scale is refused."""
    depths = {r.depth for r in ranges}
    return {d: _scale([r for r in ranges if r.depth == d], cut_off, is_truth) for d in depths}


def _scale(ranges: list[Range], cut_off: int, is_truth: bool) -> Scale:
    peak = max(r.peak for r in ranges)
    black = max((r.low for r in ranges if r.hard and r.low < r.peak), default=0)
    ranges = [r for r in ranges if r.peak > black]
    if all(r.hard and r.peak == peak for r in ranges):
        return Scale(black, peak or 255)

    white = next(top for top in _WHITES if peak <= top)
    cut = white * cut_off / 255
    if peak <= cut:
        advice = "" if is_truth else ", or lower --cut-off"
        _refuse(
            ranges, white, f"These maps are too dark, or label maps. Save white as {white}{advice}"
        )
    if is_truth:  # One faint, soft mask may just hold noise. A flat one is a label, or a scale.
        odd = [r for r in ranges if r.hard and r.peak < (1 - NOISE) * peak]
        _refuse(odd, white, "These masks are too dark, or part of a label map. Save them as white")
    # Among soft maps a few may be nearly black. Many such, or any among masks, are another scale.
    below = max((top for top in _WHITES if top < white), default=0)
    dark = [r for r in ranges if r.peak <= below or (r.hard and r.low < r.peak <= cut)]
    soft = sum(not r.hard and r.peak > below for r in ranges)
    if len(dark) >= soft or len(dark) > max(1, len(ranges) / 10):
        example = next(r.name for r in ranges if r.peak == peak)
        heading = f"These maps are too dark beside {example}, which runs to {peak:g}"
        _refuse(dark, white, f"{heading}. Save all maps on one scale")
    return Scale(0, white)


def _refuse(ranges: list[Range], white: int, heading: str) -> None:
    refuse((f"{r.name} is at most {r.peak:g} where white is {white}" for r in ranges), heading)

"""A map beside its ground truth, boiled down to what the measures need.

Nearly all of that is in one histogram of the map's 256 levels, so pixels are read only once.
"""

from functools import cached_property

import cv2
import numpy as np

from sameval.core.rle import Rle
from sameval.scoring.protocols import Counts

TRUE_ABOVE = 128
"""The cut of PySODMetrics, for the measures that follow it."""
_RADIUS = 3


class Truth:
    """What depends on the ground truth alone, and so serves every map of an image."""

    def __init__(self, grey: np.ndarray) -> None:
        self.mask = np.ascontiguousarray(grey > TRUE_ABOVE).view(np.uint8)
        self.area = cv2.countNonZero(self.mask)

    @cached_property
    def quarters(self) -> list[tuple[slice, slice]]:
        """The image, cut just past the centre of the truth."""
        moments = cv2.moments(self.mask, binaryImage=True)
        x, y = (round(moments[name] / max(self.area, 1)) + 1 for name in ("m10", "m01"))
        return [np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]]

    @cached_property
    def false_weights(self) -> np.ndarray:
        """How much a false pixel counts: 0 within the truth, and from 1 beside it to 2 far away."""
        outside = 1 - self.mask
        distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return (2 - np.exp(distance * np.float32(np.log(0.5) / 5))) * outside

    @cached_property
    def rim(self) -> tuple[np.ndarray, np.ndarray]:
        """Flat indices of the pixels just outside the truth, and of each one's nearest within."""
        square = np.ones((2 * _RADIUS + 1,) * 2, np.uint8)
        rim = np.flatnonzero(cv2.dilate(self.mask, square) > self.mask)
        reach, width = _RADIUS + 1, self.mask.shape[1]
        framed, stride = np.pad(self.mask, reach).ravel().view(bool), width + 2 * reach
        placed = (rim // width + reach) * stride + rim % width + reach
        steps = [(y, x) for y in range(-reach, reach + 1) for x in range(-reach, reach + 1)]
        nearest, waiting = rim.copy(), np.arange(len(rim))
        # Among pixels that are as near, the order is that of SciPy's distance transform.
        for y, x in sorted(steps, key=lambda step: (step[0] ** 2 + step[1] ** 2, step[1], step[0])):
            hit = framed[placed + (y * stride + x)]
            nearest[waiting[hit]] += y * width + x
            waiting, placed = waiting[~hit], placed[~hit]
            if not len(waiting):
                break
        return rim, nearest


class Comparison:
    """`soft` is a uint8 map. Without one, `mask` stands for it. `counts` are those of the mask."""

    def __init__(self, mask: Rle, soft: np.ndarray | None, truth: Truth, counts: Counts) -> None:
        self._mask, self._soft, self.truth, self.counts = mask, soft, truth, counts

    @cached_property
    def grey(self) -> np.ndarray:
        if self._soft is not None:
            return np.ascontiguousarray(self._soft)
        return cv2.transpose(self._mask.to_pixels().T * np.uint8(255))

    @cached_property
    def by_quarter(self) -> np.ndarray:
        """[4, 2, 256]: the pixels at each level, outside the truth and within it."""
        found = np.zeros((4, 2, 256))
        for counts, part in zip(found, self.truth.quarters, strict=True):
            if (planes := [self.truth.mask[part], self.grey[part]])[0].size:
                counts[:] = cv2.calcHist(planes, [0, 1], None, [2, 256], [0, 2, 0, 256])
        return found

    @cached_property
    def histogram(self) -> np.ndarray:
        return self.by_quarter.sum(axis=0)

    @cached_property
    def values(self) -> np.ndarray:
        """[256]: each level from 0 to 1. As in PySODMetrics, a map is stretched to that range."""
        values = np.arange(256) / 255
        low, high = values[np.flatnonzero(self.histogram.sum(axis=0))[[0, -1]]]
        return ((values - low) / (high - low)).clip(0, 1) if high > low else values

    @cached_property
    def marked(self) -> np.ndarray:
        """[2, 256]: the false and the true pixels that reach each threshold."""
        bins = (self.values * 255).astype(np.uint8)
        return np.array([np.bincount(bins, row, 256)[::-1].cumsum() for row in self.histogram])

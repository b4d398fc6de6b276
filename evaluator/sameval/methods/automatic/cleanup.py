"""Filling small holes and dropping small islands."""

import cv2
import numpy as np

from sameval.core.rle import Rle


def remove_small_regions(mask: Rle, least: int) -> Rle | None:
    """The mask without holes or islands of under `least` pixels, or None if it had none."""
    # With a margin of `least` pixels, any hole that the window cuts is too large to fill.
    # The corner is even because OpenCV numbers regions by 2x2 blocks, which decides ties.
    x0, y0, x1, y1 = mask.box
    left, top = max(x0 - least, 0) // 2 * 2, max(y0 - least, 0) // 2 * 2
    window = mask.to_pixels(left, min(x1 + 1 + least, mask.size[1]))[top : y1 + 1 + least]
    window = cv2.transpose(window.T.view(np.uint8))

    labels, areas = _regions(1 - window)
    holes = areas < least
    if holes.any():
        window[np.insert(holes, 0, False)[labels]] = 1
    labels, areas = _regions(window)
    islands = areas < least
    if islands.any():
        stays = np.arange(len(areas)) == areas.argmax() if islands.all() else ~islands
        window = np.insert(stays, 0, False)[labels]
    return Rle.from_pixels(window, mask.size, left, top) if holes.any() or islands.any() else None


def _regions(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the 8-connected regions, from 1, and their areas."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(pixels, connectivity=8)
    return labels, stats[1:, cv2.CC_STAT_AREA]

"""Greedy non-maximum suppression, also of boxes that are known only within bounds."""

from collections.abc import Callable, Sequence

import numpy as np

from sameval.core.geometry import Box

BoxFinder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""indices -> their true boxes, and whether each may be kept at all"""


def nms(boxes: Sequence[Box], threshold: float) -> list[int]:
    """The indices that survive among boxes given best first."""
    exact = np.array(boxes, np.float32).reshape(-1, 4)
    return lazy_nms(exact, exact, threshold, lambda i: (exact[i], np.ones(len(i), bool)), 256)


def lazy_nms(
    inner: np.ndarray, outer: np.ndarray, threshold: float, measure: BoxFinder, ahead: int
) -> list[int]:
    """NMS of boxes that hold `inner` and lie within `outer`, both [n, 4] and best first.

    A box that is certain to be suppressed is never measured. The others are measured `ahead`
    at a time.
    """
    inner, outer = inner.astype(np.float32), outer.astype(np.float32)
    alive, limit = np.ones(len(inner), bool), np.float64(threshold)
    kept: list[int] = []
    measured = 0
    for index in range(len(inner)):
        if alive[index] and index >= measured:
            batch = index + np.flatnonzero(alive[index:])[:ahead]
            measured = int(batch[-1]) + 1
            boxes, allowed = measure(batch)
            inner[batch] = outer[batch] = boxes
            overlap = _least_iou(inner[kept, None], inner[batch], outer[batch])
            alive[batch] = allowed & ~(overlap > limit).any(axis=0)
        if alive[index]:
            kept.append(index)
            alive[index:] &= ~(_least_iou(inner[index], inner[index:], outer[index:]) > limit)
    return kept


def _least_iou(box: np.ndarray, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The lowest IoU of `box` with any box between the bounds; their IoU if the bounds meet.

    As in torchvision, areas add no 1, and two boxes without area give NaN, which passes no test.
    """
    union = _shared(box, box) + _shared(outer, outer) - _shared(box, outer)
    with np.errstate(invalid="ignore"):
        return _shared(box, inner) / union


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    return sides[..., 0] * sides[..., 1]

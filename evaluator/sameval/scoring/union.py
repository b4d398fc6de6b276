"""The oracle that may combine masks: a search for the union with the lowest error."""

from collections.abc import Sequence

import numpy as np

from sameval.core.rle import Rle

MOST_MASKS = 256
"""With the filters off an image has thousands. The search takes those that do best alone."""


def best_union(masks: Sequence[Rle], truth: Rle, shadow_share: float) -> Rle:
    """The union of some `masks` that lowers the dataset's pooled standard BER the most.

    That BER is linear in each image's pixels: covering a shadow pixel gains the share of pixels
    that are not shadow, and covering another loses the share that are. The best union is a
    maximum-coverage problem, so this climbs from two starts and may miss the optimum.
    """
    shared = truth.overlaps(masks)
    alone = shared - shadow_share * np.array([mask.area for mask in masks])
    masks = [masks[i] for i in np.argsort(-alone, kind="stable") if shared[i]][:MOST_MASKS]

    cuts = np.unique(np.concatenate([[0], *(mask.edges for mask in masks)]))
    shadow = np.diff(truth.area_before(cuts))
    gains = shadow * (1 - shadow_share) - (np.diff(cuts) - shadow) * shadow_share

    # Stretches that lie in the same masks are one region. Random keys tell such sets apart.
    keys = np.random.default_rng(0).integers(2**63, size=len(masks))
    signature = np.zeros(len(cuts), np.int64)
    for mask, key in zip(masks, keys, strict=True):
        np.bitwise_xor.at(signature, np.searchsorted(cuts, mask.edges), key)
    signature = np.bitwise_xor.accumulate(signature)[:-1]
    _, first, region = np.unique(signature, return_index=True, return_inverse=True)
    covers = np.zeros((len(masks), len(first)))
    for row, mask in zip(covers, masks, strict=True):
        row[:] = np.searchsorted(mask.edges, cuts[first], side="right") % 2
    gains = np.bincount(region, gains, len(first))

    starts = [np.zeros(len(masks), bool), covers @ gains > 0]
    covered = max((_climb(covers, gains, start) for start in starts), key=lambda c: gains @ c)
    inside = np.concatenate([[False], covered[region], [False]])
    return Rle(truth.size, cuts[inside[1:] != inside[:-1]])


def _climb(covers: np.ndarray, gains: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Add, drop or swap one mask while that helps. Returns which regions end up covered."""
    options = np.vstack([covers, np.zeros(len(gains))])  # The last is "no mask".
    chosen = np.append(chosen, True)
    while True:
        depth, droppable = chosen @ options, np.flatnonzero(chosen)
        lost = options[droppable] * (depth == 1) * gains
        change = (lost + (depth == 0) * gains) @ options.T - lost.sum(axis=1, keepdims=True)
        drop, add = np.unravel_index(change.argmax(), change.shape)
        if change[drop, add] < 1e-6:
            return depth > 0
        chosen[droppable[drop]] = False
        chosen[[add, -1]] = True

"""Measures beyond the pooled BER, and its uncertainty."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from sameval.scoring.selections import f_measure, iou

RESAMPLES = 2000


def overlap_measures(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[..., 4] counts -> IoU and F-measure, each 0 where nothing is shared."""
    tp, fp, fn, _ = np.moveaxis(counts, -1, 0)
    return iou(tp, tp + fp, tp + fn), f_measure(tp, tp + fp, tp + fn)


def weighted_f_measures(predictions: list[np.ndarray], truth: np.ndarray) -> list[float]:
    """The measure of Margolin et al. (CVPR 2014) with beta 1, or 0 if there is no shadow.

    A missed pixel counts less among neighbours that were found, and a false one counts more
    the further it lies from any shadow.
    """
    if not truth.any():
        return [0.0] * len(predictions)
    distance, (rows, columns) = distance_transform_edt(~truth, return_indices=True)
    nearest, true = rows * truth.shape[1] + columns, np.count_nonzero(truth)
    scores = []
    for predicted in predictions:
        missed = (~predicted).ravel()[nearest].astype(np.float32)
        around = cv2.GaussianBlur(missed, (7, 7), 5, borderType=cv2.BORDER_CONSTANT)
        found = true - around[truth & ~predicted].sum(dtype=float)
        false = (2 - 0.5 ** (distance[predicted & ~truth] / 5)).sum()
        scores.append(float(2 * found / (true + found + false)))
    return scores


def resample(counts: np.ndarray, seed: int) -> np.ndarray:
    """[images, ..., 4] counts -> [RESAMPLES, ..., 4] sums over images drawn with replacement.

    The draws depend only on the seed and the number of images, so two runs on the same images
    are paired.
    """
    random, images = np.random.default_rng(seed), len(counts)
    flat = counts.reshape(images, -1).astype(float)
    draws = (
        np.bincount(random.integers(images, size=images), None, images) for _ in range(RESAMPLES)
    )
    return np.array([draw @ flat for draw in draws]).reshape(RESAMPLES, *counts.shape[1:])


def interval(values: np.ndarray) -> tuple[float, float]:
    """The central 95% of the values that are defined."""
    defined = values[~np.isnan(values)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)

"""The uncertainty of pooled figures."""

import numpy as np

RESAMPLES = 2000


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

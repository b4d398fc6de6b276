"""Time five measures beside PySODMetrics, on soft maps made from real ground truth.

usage: measures.py MASKS      A folder of masks, such as SBU's. Every fourth is used.
"""

import sys
import time
import warnings
from pathlib import Path

import cv2
import numpy as np
import py_sod_metrics as sod

import sameval

NAMES = ["mae", "s-measure", "e-measure", "max-f", "weighted-f"]


def theirs(maps, truths):
    warnings.simplefilter("ignore")
    metrics = sod.MAE(), sod.Smeasure(), sod.Emeasure(), sod.Fmeasure(), sod.WeightedFmeasure()
    for pair in zip(maps, truths, strict=True):
        for metric in metrics:
            metric.step(*pair)
    found = {name: value for metric in metrics for name, value in metric.get_results().items()}
    curves = found["em"]["curve"].mean(), found["fm"]["curve"].max()
    return [found["mae"], found["sm"], *curves, found["wfm"]]


def ours(maps, truths):
    return list(sameval.score_arrays(maps, truths, measure=NAMES).rows[0].measures.values())


def main(folder):
    truths = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in sorted(folder.iterdir())[::4]]
    maps = [cv2.GaussianBlur(np.roll(truth, 9, 1), (0, 0), 5) // 5 * 4 + 20 for truth in truths]
    results = []
    for contender in (theirs, ours):
        start = time.perf_counter()
        results.append(contender(maps, truths))
        print(
            f"{contender.__name__}: {(time.perf_counter() - start) / len(maps) * 1000:.1f} ms a map"
        )
    print(
        f"{len(maps)} maps; the figures differ by {np.abs(np.subtract(*results)).max():.0e} at most"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Measures beyond the pooled BER. Adding one takes an entry in MEASURES."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sameval.core.options import each
from sameval.scoring.comparison import Comparison
from sameval.scoring.protocols import STANDARD
from sameval.scoring.selections import f_measure, iou
from sameval_models.errors import check_choice

Value = float | np.ndarray
STRETCHED = (
    "As in PySODMetrics, each soft map is stretched to run from 0 to 1 for MAE, S-measure, "
    "E-measure, max F and weighted F."
)


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    of_image: Callable[[Comparison], Value]
    """NaN leaves the image out."""
    pool: Callable[[Value], float] = lambda mean: float(mean)
    """From the mean over images to the figure."""
    decimals: int = 3
    stretches: bool = True


def _mae(c: Comparison) -> float:
    return (c.histogram[0] @ c.values + c.histogram[1] @ (1 - c.values)) / c.histogram.sum()


def _s_measure(c: Comparison) -> float:
    """Fan et al. (ICCV 2017): half how uniform the two sides are, half each quarter's structure."""
    sides = c.histogram.sum(axis=1)
    if not sides.all():
        return 1 - _mae(c)
    uniform = 0.0
    for counts, values, size in zip(c.histogram, (1 - c.values, c.values), sides, strict=True):
        mean = counts @ values / size
        deviation = np.sqrt(counts @ (values - mean) ** 2 / max(size - 1, 1))
        uniform += size * 2 * mean / (mean**2 + 1 + deviation)
    structure = sum(q.sum() * _similarity(q, c.values) for q in c.by_quarter if q.any())
    return max(0, (uniform + structure) / 2 / sides.sum())


def _similarity(histogram: np.ndarray, values: np.ndarray) -> float:
    """SSIM without its constants."""
    shares = histogram / histogram.sum()
    x, y = shares.sum(axis=0) @ values, shares[1].sum() if histogram[0].any() else 1.0
    if np.count_nonzero(histogram.sum(axis=0)) == 1:  # So that a flat map has no variance at all.
        x = values[histogram.sum(axis=0).argmax()]
    dx, dy = values - x, np.array([[0], [1]]) - y
    agreement = 4 * x * y * (shares * dx * dy).sum()
    spread = (x**2 + y**2) * (shares * (dx**2 + dy**2)).sum()
    return agreement / spread if spread else 1.0


def _e_measure(c: Comparison) -> float:
    """Fan et al. (IJCAI 2018), averaged over 256 thresholds."""
    sides, size = c.histogram.sum(axis=1), c.histogram.sum()
    cells = np.array([sides[:, None] - c.marked, c.marked])  # [predicted, true, threshold]
    if sides.all():
        predicted = np.arange(2)[:, None, None] - c.marked.sum(axis=0) / size
        true = np.arange(2)[:, None] - sides[1] / size
        scores = (1 + 2 * predicted * true / (predicted**2 + true**2)) ** 2 / 4
    else:
        scores = np.eye(2)[:, :, None]
    return (cells * scores).sum() / 256 / max(size - 1, 1)


def _f_curve(c: Comparison) -> np.ndarray:
    return f_measure(c.marked[1], c.marked.sum(axis=0), c.truth.area)


def _weighted_f(c: Comparison) -> float:
    """Margolin et al. (CVPR 2014), with beta 1.

    A missed pixel counts less among neighbours that were found, and a false one counts more the
    further it lies from the truth.
    """
    if not (truth := c.truth).area:
        return 0.0
    values = cv2.LUT(c.grey, c.values.astype(np.float32))
    false = cv2.sumElems(values * truth.false_weights)[0]
    missed, (rim, nearest) = 1 - values, truth.rim
    missed.ravel()[rim] = missed.ravel()[nearest]
    around = cv2.GaussianBlur(missed, (7, 7), 5, borderType=cv2.BORDER_CONSTANT)
    found = truth.area * (1 - cv2.mean(np.minimum(missed, around), truth.mask)[0])
    return 2 * found / (truth.area + found + false)


def _iou(c: Comparison) -> float:
    tp, fp, fn, _ = np.array(c.counts)
    return float(iou(tp, tp + fp, tp + fn))


def _mean_f(c: Comparison) -> float:
    tp, fp, fn, _ = np.array(c.counts)
    return float(f_measure(tp, tp + fp, tp + fn))


def _ber(c: Comparison) -> float:
    return STANDARD.errors(c.counts)[0]


MEASURES = {
    measure.name: measure
    for measure in [
        Measure("mae", "MAE", _mae),
        Measure("s-measure", "S-measure", _s_measure),
        Measure("e-measure", "E-measure", _e_measure),
        Measure("max-f", "Max F", _f_curve, pool=lambda curve: float(np.max(curve))),
        Measure("weighted-f", "Weighted F", _weighted_f),
        Measure("iou", "IoU", _iou, stretches=False),
        Measure("mean-f", "F-measure", _mean_f, stretches=False),
        Measure("mean-ber", "Mean BER", _ber, decimals=2, stretches=False),
    ]
}


def choose_measures(names: str | Sequence[str]) -> list[Measure]:
    for name in each(names):
        check_choice("--measure", name, MEASURES)
    return [MEASURES[name] for name in each(names)]


class Means:
    """Running means of the measures for one selection, in memory that does not grow."""

    def __init__(self, measures: Sequence[Measure]) -> None:
        self._measures = measures
        self._sums: dict[str, Value] = defaultdict(float)
        self._images: dict[str, int] = defaultdict(int)

    def add(self, values: Sequence[Value]) -> None:
        for measure, value in zip(self._measures, values, strict=True):
            if not np.isnan(value).any():
                self._sums[measure.name] = self._sums[measure.name] + value
                self._images[measure.name] += 1

    def figures(self) -> dict[str, float | None]:
        return {
            m.name: m.pool(self._sums[m.name] / count) if (count := self._images[m.name]) else None
            for m in self._measures
        }

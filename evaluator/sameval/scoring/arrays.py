"""`score_arrays`: figures for maps that are in memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sameval.core.arguments import checked
from sameval.core.rle import Rle
from sameval.data.grey import as_values
from sameval.data.maps import CUT_OFF, check_cut_off, has_labels
from sameval.data.scales import Range, Scale, find_scales, levels_of, rounded
from sameval.scoring.comparison import Comparison, Truth
from sameval.scoring.measures import STRETCHED, Means, Measure, choose_measures
from sameval.scoring.protocols import PROTOCOLS, STANDARD, Counts
from sameval.scoring.result import About, Result
from sameval_models.errors import SamevalError

_END = object()


@checked
def score_arrays(
    predictions: Iterable[Any],
    truths: Iterable[Any],
    *,
    measure: str | Sequence[str] = (),
    cut_off: int = CUT_OFF,
    name: str = "arrays",
) -> Result:
    """Score maps of [height, width] against their ground truth, one pair at a time.

    Each may be boolean, floats from 0 to 1, or integers of 0 and 1 or from 0 to 255. No array is
    kept, so either argument may be a generator.
    """
    check_cut_off(cut_off)
    measures = choose_measures(measure)
    # Until the last map it is unknown whether an integer 1 is white or nearly black.
    tallies = {white: _Tally(measures, cut_off) for white in (1, 255)}
    integers: list[Range] = []
    is_soft = False
    for title, values, is_integer, truth in _pairs(predictions, truths):
        if is_integer:
            integers.append(Range.of(title, values, levels_of(values)))
            if integers[-1].peak > 1:
                tallies.pop(1, None)
            for white, tally in tallies.items():
                tally.add(*tally.score(_grey(values, white), truth))
        else:
            score = tallies[255].score(_grey(values, 1), truth)
            for tally in tallies.values():
                tally.add(*score)
        is_soft |= not integers[-1].hard if is_integer else values.dtype.kind == "f"
    tally = tallies[min(tallies)]
    if not tally.counts:
        raise SamevalError("There are no arrays to score.")
    for scale in find_scales(integers, cut_off, is_truth=False).values():
        if scale.white not in (1, 255) and scale.white <= cut_off:
            raise SamevalError(f"No prediction is above {scale.white:g}. Give white as 1 or 255.")
    return Result(
        About(name, name, "arrays", "Arrays", settings={"cut_off": cut_off}),
        [str(index) for index in range(len(tally.counts))],
        list(PROTOCOLS),
        [None],
        np.array(tally.counts)[:, :, None],
        {None: [tally.means.figures()]},
        (STRETCHED,) if is_soft and any(m.stretches for m in measures) else (),
    )


def _pairs(
    predictions: Iterable[Any], truths: Iterable[Any]
) -> Iterator[tuple[str, np.ndarray, bool, np.ndarray]]:
    """Each prediction's title, its values, whether it came as integers, and its truth as grey."""
    both = itertools.zip_longest(predictions, truths, fillvalue=_END)
    for index, (prediction, truth) in enumerate(both):
        if prediction is _END or truth is _END:
            fewer = "predictions" if prediction is _END else "truths"
            raise SamevalError(f"There are only {index} {fewer}, and more of the other.")
        title = f"Prediction {index}"
        array, grey = _array(prediction, title), _truth(truth, f"Truth {index}")
        values, is_integer = as_values(array, title), array.dtype.kind in "iu"
        if values.shape != grey.shape:
            raise SamevalError(f"{title} is {values.shape}, and its truth is {grey.shape}.")
        if (peak := values.max()) > (255 if is_integer else 1):
            raise SamevalError(f"{title} runs to {peak:g}. Give floats to 1, or integers to 255.")
        yield title, values.astype(np.uint8) if is_integer else values, is_integer, grey


class _Tally:
    def __init__(self, measures: Sequence[Measure], cut_off: int) -> None:
        self._measures, self._cut_off = measures, cut_off
        self.counts: list[list[Counts]] = []
        self.means = Means(measures)

    def score(self, grey: np.ndarray, truth: np.ndarray) -> tuple[list[Counts], list[Any]]:
        marked = grey > self._cut_off
        counts = {n: Counts.of_pixels(marked, truth > p.count_above) for n, p in PROTOCOLS.items()}
        comparison = Comparison(Rle.empty(grey.shape), grey, Truth(truth), counts[STANDARD.name])
        return list(counts.values()), [measure.of_image(comparison) for measure in self._measures]

    def add(self, counts: list[Counts], values: list[Any]) -> None:
        self.counts.append(counts)
        self.means.add(values)


def _array(value: Any, title: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SamevalError(f"{title} is not an array ({error}).") from error


def _grey(values: np.ndarray, white: float) -> np.ndarray:
    return rounded(Scale(0, white).to_grey(values))


def _truth(value: Any, title: str) -> np.ndarray:
    values = as_values(_array(value, title), title)
    levels = levels_of(values)
    found = Range.of(title, values, levels)
    if not found.hard and has_labels(values, len(levels)):
        raise SamevalError(f"{title} is a label map, with the values {levels.tolist()}.")
    return _grey(values, find_scales([found], CUT_OFF, is_truth=True)[found.depth].white)

"""Pixel counts, and the two ways of turning them into a balanced error rate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sameval.core.rle import Rle
from sameval.data.maps import CUT_OFF
from sameval_models.errors import check_choice


class Counts(NamedTuple):
    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def of(cls, predicted: Rle, truth: Rle) -> Self:
        tp = int(truth.overlaps([predicted])[0])
        fp, fn = predicted.area - tp, truth.area - tp
        return cls(tp, fp, fn, truth.size[0] * truth.size[1] - tp - fp - fn)

    @classmethod
    def of_pixels(cls, predicted: np.ndarray, truth: np.ndarray) -> Self:
        tp, marked, true = (int(np.count_nonzero(m)) for m in (predicted & truth, predicted, truth))
        return cls(tp, marked - tp, true - tp, truth.size - marked - true + tp)


@dataclass(frozen=True)
class Protocol:
    name: str
    select_above: int
    """Ground truth is shadow above this grey value when a mask is chosen,"""
    count_above: int
    """and above this one when pixels are counted."""
    mistakes: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """(fp, fn) -> the mistakes that are set against tp, and those set against tn"""
    note: str | None = None
    """What tables say of its rows."""

    def errors(self, counts: np.ndarray | Counts) -> np.ndarray:
        """[..., 4] counts -> [..., 3] BER, shadow and non-shadow error in %; NaN if undefined."""
        tp, fp, fn, tn = np.moveaxis(np.asarray(counts, float), -1, 0)
        against_tp, against_tn = self.mistakes(fp, fn)
        with np.errstate(invalid="ignore"):
            shadow = np.where(tp + fn > 0, against_tp / (tp + against_tp), np.nan)
            other = np.where(tn + fp > 0, against_tn / (tn + against_tn), np.nan)
        return 100 * np.stack([(shadow + other) / 2, shadow, other], axis=-1)


STANDARD = Protocol("standard", CUT_OFF, CUT_OFF, lambda fp, fn: (fn, fp))
"""The paper's Eq. 1, and the scripts of SBU and CUHK."""
PUBLISHED = Protocol(
    "published",
    128,
    0,
    lambda fp, fn: (fp, fn),
    "The published protocol divides by predicted pixels, as the script of the paper's authors "
    "does. It does not compare with the standard one.",
)
"""The script of the paper's authors, which divides by predicted pixels."""
PROTOCOLS = {protocol.name: protocol for protocol in (STANDARD, PUBLISHED)}


def choose_protocols(name: str | None) -> list[str]:
    """The names of those whose rows are shown."""
    if name is not None:
        check_choice("--protocol", name, PROTOCOLS)
    return [known for known in PROTOCOLS if name in (None, known)]

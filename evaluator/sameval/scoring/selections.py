"""The ways to get one shadow mask for an image. Adding one takes an entry in SELECTIONS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from sameval.core.options import each
from sameval.core.prediction import BOXES, CLICKS, HEAD, IMPORTED, MASKS
from sameval.core.rle import Rle
from sameval.scoring.scene import Scene
from sameval.scoring.union import best_union
from sameval_models.errors import check_choice

BETA_SQUARED = 0.3
LEAST_OVERLAP = 0.9
Fit = Callable[[np.ndarray, np.ndarray, np.ndarray | int], np.ndarray]


def f_measure(shared: np.ndarray, predicted: np.ndarray, true: np.ndarray | int) -> np.ndarray:
    return (1 + BETA_SQUARED) * shared / np.maximum(BETA_SQUARED * true + predicted, 1)


def iou(shared: np.ndarray, predicted: np.ndarray, true: np.ndarray | int) -> np.ndarray:
    return shared / np.maximum(true + predicted - shared, 1)


@dataclass(frozen=True)
class Selection:
    name: str | None
    needs: str | None
    """The store that it reads."""
    choose: Callable[[Scene, Rle], Rle]
    oracle: bool = False
    """Whether it, or the method behind its store, looks at the ground truth."""
    pooled: bool = False
    """Whether it reads `Scene.shadow_share`."""

    @property
    def label(self) -> str:
        return self.name or "prediction"

    @property
    def marked_label(self) -> str:
        return f"{self.label} (oracle)" if self.oracle else self.label


def _best_by(fit: Fit) -> Callable[[Scene, Rle], Rle]:
    def choose(scene: Scene, truth: Rle) -> Rle:
        if not (masks := scene.found(MASKS).masks):
            return Rle.empty(truth.size)
        areas = np.array([mask.area for mask in masks])
        return masks[int(fit(truth.overlaps(masks), areas, truth.area).argmax())]

    return choose


def _union(scene: Scene, truth: Rle) -> Rle:
    return best_union(scene.found(MASKS).masks, truth, scene.shadow_share)


def _otsu(scene: Scene, _: Rle) -> Rle:
    grey = np.asarray(Image.fromarray(scene.photo()).convert("L"))
    return Rle.from_pixels(grey <= cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)[0])


def _overlap(scene: Scene, truth: Rle) -> Rle:
    masks = scene.found(MASKS).masks
    shares = zip(masks, truth.overlaps(masks), strict=True)
    return Rle.union([m for m, shared in shares if shared > LEAST_OVERLAP * m.area], truth.size)


def _last_mask(store: str) -> Callable[[Scene, Rle], Rle]:
    return lambda scene, truth: (scene.found(store).masks or [Rle.empty(truth.size)])[-1]


PREDICTION = Selection(None, IMPORTED, _last_mask(IMPORTED))
SELECTIONS = {
    selection.name: selection
    for selection in [
        Selection("f-measure", MASKS, _best_by(f_measure), oracle=True),
        Selection("iou", MASKS, _best_by(iou), oracle=True),
        Selection("union", MASKS, _union, oracle=True, pooled=True),
        Selection("overlap", MASKS, _overlap, oracle=True),
        Selection("box", BOXES, _last_mask(BOXES), oracle=True),
        Selection("click", CLICKS, _last_mask(CLICKS), oracle=True),
        Selection("threshold", None, _otsu),
        Selection("head", HEAD, _last_mask(HEAD)),
        PREDICTION,
    ]
}
DEFAULT = ["f-measure", "iou"]
CHOICES = [name for name in SELECTIONS if name]


def choose_selections(
    names: str | Sequence[str | None], with_head: bool = False
) -> list[Selection]:
    """The selections named, in order. Giving a head selects it."""
    wanted = each(names)
    if with_head:
        wanted.append("head")
    for name in wanted:
        if name is not None:
            check_choice("--select", name, CHOICES)
    return [SELECTIONS[name] for name in dict.fromkeys(wanted or DEFAULT)]

"""The ways to get one shadow mask for an image. Adding one takes an entry in SELECTIONS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from sameval.masks.rle import Rle
from sameval.scoring.scene import Scene
from sameval.scoring.union import best_union
from sameval_models.errors import SamevalError

BETA_SQUARED = 0.3
Measure = Callable[[np.ndarray, np.ndarray, np.ndarray | int], np.ndarray]


def f_measure(shared: np.ndarray, predicted: np.ndarray, true: np.ndarray | int) -> np.ndarray:
    return (1 + BETA_SQUARED) * shared / np.maximum(BETA_SQUARED * true + predicted, 1)


def iou(shared: np.ndarray, predicted: np.ndarray, true: np.ndarray | int) -> np.ndarray:
    return shared / np.maximum(true + predicted - shared, 1)


@dataclass(frozen=True)
class Selection:
    name: str | None
    needs: str | None
    """The kind of stored result that it reads."""
    choose: Callable[[Scene, Rle], Rle]
    oracle: bool = False
    """Whether it looks at the ground truth, its second argument."""
    pooled: bool = False
    """Whether it reads `Scene.shadow_share`."""

    @property
    def label(self) -> str:
        return self.name or "prediction"


def _best_by(measure: Measure) -> Callable[[Scene, Rle], Rle]:
    def choose(scene: Scene, truth: Rle) -> Rle:
        if not (masks := scene.found("masks")):
            return scene.nothing()
        areas = np.array([mask.area for mask in masks])
        return masks[measure(truth.overlaps(masks), areas, truth.area).argmax()]

    return choose


def _union(scene: Scene, truth: Rle) -> Rle:
    return best_union(scene.found("masks"), truth, scene.shadow_share)


def _otsu(scene: Scene, _: Rle) -> Rle:
    grey = np.asarray(Image.fromarray(scene.photo()).convert("L"))
    return Rle.from_pixels(grey <= cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)[0])


def _stored(name: str | None, kind: str) -> Selection:
    return Selection(name, kind, lambda scene, _: (scene.found(kind) or [scene.nothing()])[0])


HEAD = _stored("head", "head")
PREDICTION = _stored(None, "predictions")
SELECTIONS = [
    Selection("f-measure", "masks", _best_by(f_measure), oracle=True),
    Selection("iou", "masks", _best_by(iou), oracle=True),
    Selection("union", "masks", _union, oracle=True, pooled=True),
    Selection("threshold", None, _otsu),
    HEAD,
    PREDICTION,
]
DEFAULT = ["f-measure", "iou"]
CHOICES = ", ".join(selection.name for selection in SELECTIONS if selection.name)


def choose_selections(
    names: str | Sequence[str | None], with_head: bool = False
) -> list[Selection]:
    """The selections named, in order. Giving a head selects it."""
    known = {selection.name: selection for selection in SELECTIONS}
    wanted = [*([names] if isinstance(names, str) else names), *[HEAD.name] * with_head]
    for name in wanted:
        if name not in known:
            raise SamevalError(f"--select must be one of {CHOICES}, not {name!r}.")
    return [known[name] for name in dict.fromkeys(wanted or DEFAULT)]

"""Boxes and clicks that come from the ground truth, after Zhao et al. (arXiv:2412.01240)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from sameval.core.prediction import BOXES, CLICKS, Prediction
from sameval.core.rle import Rle
from sameval.methods.method import Method, Sample
from sameval.methods.prompted.predictor import predict_logits

GOOD_ENOUGH_IOU = 0.9


@dataclass(frozen=True)
class Boxes(Method):
    """One box for each 8-connected region, one mask a box, and their union."""

    store: ClassVar[str] = BOXES
    reads_truth: ClassVar[bool] = True

    def recipe(self) -> dict[str, Any]:
        return {}

    def predict(self, sample: Sample) -> Prediction:
        truth = np.ascontiguousarray(sample.truth()).view(np.uint8)
        regions = cv2.connectedComponentsWithStats(truth, connectivity=8)[2][1:, :4].tolist()
        boxes = [[x, y, x + width - 1, y + height - 1] for x, y, width, height in regions]
        union = np.zeros(sample.size, bool)
        for box in boxes:
            embedding = sample.embedding()
            (logits,), _ = predict_logits(sample.model, embedding, box=np.array(box))
            union |= embedding.frame.photo_logits(logits) > 0
        return Prediction([Rle.from_pixels(union)], [{"boxes": boxes}])


@dataclass(frozen=True)
class Clicks(Method):
    """Each click corrects the largest error so far. There is a mask for each click."""

    store: ClassVar[str] = CLICKS
    reads_truth: ClassVar[bool] = True
    most: int

    def recipe(self) -> dict[str, Any]:
        return {"clicks": self.most}

    def predict(self, sample: Sample) -> Prediction:
        truth, mask = np.ascontiguousarray(sample.truth()), np.zeros(sample.size, bool)
        clicks: list[tuple[int, int, int]] = []
        masks = []
        while len(clicks) < self.most and (click := next_click(mask, truth, clicks)):
            clicks.append(click)
            embedding, given = sample.embedding(), np.array(clicks)
            logits, _ = predict_logits(
                sample.model, embedding, given[:, :2], given[:, 2], multimask=True
            )
            three = [embedding.frame.photo_logits(one) > 0 for one in logits]
            ious = [np.count_nonzero(m & truth) / np.count_nonzero(m | truth) for m in three]
            mask = three[int(np.argmax(ious))]
            masks.append(Rle.from_pixels(mask))
            if max(ious) >= GOOD_ENOUGH_IOU:
                break
        return Prediction(masks, [{"point": [x, y], "label": label} for x, y, label in clicks])


def next_click(
    mask: np.ndarray, truth: np.ndarray, earlier: list[tuple[int, int, int]]
) -> tuple[int, int, int] | None:
    """(x, y, label) of the pixel that lies deepest in an error, or None if there is none left."""
    best, deepest = None, 0.0
    for label, error in [(0, mask & ~truth), (1, truth & ~mask)]:  # The negative wins a tie.
        framed = np.pad(error, 1).view(np.uint8)
        depth = cv2.distanceTransform(framed, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
        for x, y, _ in earlier:
            depth[y, x] = 0
        y, x = divmod(int(depth.argmax()), depth.shape[1])
        if depth[y, x] > deepest:
            best, deepest = (x, y, label), depth[y, x]
    return best

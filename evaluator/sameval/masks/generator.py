"""Automatic mask generation: Meta's steps in Meta's order, without the work that cannot matter."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sameval.data.photos import as_photo
from sameval.inference.model import Model
from sameval.masks.candidates import Candidates
from sameval.masks.cleanup import remove_small_regions
from sameval.masks.crops import crop_boxes, cut_by_crop, point_grid
from sameval.masks.mask import Mask
from sameval.masks.nms import lazy_nms, nms
from sameval.masks.rle import Box, Rle
from sameval.options import PathName
from sameval.settings import Settings
from sameval_models.exported import CANDIDATES


class Stopwatch:
    """Adds up the seconds spent in each stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


class MaskGenerator:
    """Finds all masks of an image, as Meta's `SamAutomaticMaskGenerator` does.

    Give a `Settings`, or its fields by name: `MaskGenerator(model, points_per_side=16)`.
    """

    def __init__(self, model: Model, settings: Settings | None = None, **changes: Any) -> None:
        self.model = model
        self.settings = replace(settings or Settings(), **changes)

    def generate(self, image: np.ndarray | PathName, timed: Stopwatch | None = None) -> list[Mask]:
        """The masks of a file, or of RGB uint8 [height, width, 3], in Meta's order."""
        settings, timed = self.settings, timed or Stopwatch()
        with timed("read"):
            photo = as_photo(image)
        masks = []
        size = photo.shape[0], photo.shape[1]
        for layer, crop in crop_boxes(size, settings.crop_n_layers, settings.crop_overlap_ratio):
            masks += self._masks_of_crop(photo, crop, settings.points_in_layer(layer), timed)
        with timed("filter"):
            if settings.crop_n_layers:
                masks.sort(key=lambda mask: _area(mask.crop))
                masks = _without_duplicates(masks, settings.crop_nms_thresh)
            return self._clean_up(masks) if settings.min_mask_region_area else masks

    def _masks_of_crop(
        self, photo: np.ndarray, crop: Box, points_per_side: int, timed: Stopwatch
    ) -> list[Mask]:
        x0, y0, x1, y1 = crop
        settings, size = self.settings, (photo.shape[0], photo.shape[1])
        points = point_grid(points_per_side) * (x1 - x0, y1 - y0)
        with timed("encode"):
            embedding = self.model.encode(photo[y0:y1, x0:x1], keep=["embedding"])["embedding"]
        with timed("decode"):
            source = Candidates(self.model, embedding, (y1 - y0, x1 - x0), points, settings)
            proposed = source.propose()

        least = settings.stability_score_thresh
        # The slack is for rounding; NaN, of a mask that may be empty, stays in.
        queue = [c for c in proposed if not c.best_stability < least - 1e-5]
        queue.sort(key=lambda candidate: -candidate.predicted_iou)
        boxes, stability = np.zeros((len(queue), 4), int), np.zeros(len(queue), np.float32)

        def measure(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            boxes[indices], stability[indices] = source.measure([queue[i] for i in indices])
            stable = (stability[indices] >= least) | (least == 0)
            return boxes[indices], stable & ~cut_by_crop(boxes[indices], crop, size)

        def draw(index: int) -> Mask:
            candidate, (left, top, right, bottom) = queue[index], boxes[index].tolist()
            window = source.pixels(candidate, (left, top, right, bottom))
            x, y = (points[candidate.number // CANDIDATES] + (x0, y0)).tolist()
            rle = Rle.from_pixels(window, size, x0 + left, y0 + top)
            return Mask(rle, candidate.predicted_iou, stability.item(index), (x, y), crop)

        with timed("filter"):
            inner, outer = np.array([c.inner for c in queue]), np.array([c.outer for c in queue])
            ahead = self.model.batching.measured
            kept = lazy_nms(inner, outer, settings.box_nms_thresh, measure, ahead)
            return list(self.model.map(draw, kept))

    def _clean_up(self, masks: list[Mask]) -> list[Mask]:
        """Remove small regions, then new duplicates, preferring masks that needed no change."""
        settings = self.settings
        cleaned = self.model.map(
            lambda mask: remove_small_regions(mask.rle, settings.min_mask_region_area), masks
        )
        pairs = sorted(zip(masks, cleaned, strict=True), key=lambda pair: pair[1] is not None)
        masks = [replace(mask, rle=rle or mask.rle) for mask, rle in pairs]
        return _without_duplicates(masks, max(settings.box_nms_thresh, settings.crop_nms_thresh))


def _area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _without_duplicates(masks: list[Mask], threshold: float) -> list[Mask]:
    return [masks[index] for index in nms([mask.rle.box for mask in masks], threshold)]

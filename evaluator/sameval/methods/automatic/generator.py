"""Automatic mask generation: Meta's steps in Meta's order, without the work that cannot matter."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from sameval.core.arguments import checked
from sameval.core.batch import Stopwatch
from sameval.core.geometry import Box, Size
from sameval.core.options import PathName
from sameval.core.prediction import MASKS, Prediction
from sameval.core.rle import Rle
from sameval.core.settings import Settings
from sameval.data.photos import as_photo
from sameval.inference.model import Model, passes_iou
from sameval.methods.automatic.candidates import Candidates
from sameval.methods.automatic.cleanup import remove_small_regions
from sameval.methods.automatic.crops import crop_boxes, cut_by_crop, layer_points
from sameval.methods.automatic.mask import Mask
from sameval.methods.automatic.nms import lazy_nms, nms
from sameval.methods.method import Method, Sample
from sameval_models.errors import check_choice


class MaskGenerator:
    """Finds all masks of an image, as Meta's automatic mask generators do.

    Give a `Settings`, or its fields by name: `MaskGenerator(model, points_per_side=16)`.
    """

    @checked
    def __init__(self, model: Model, settings: Settings | None = None, **changes: Any) -> None:
        settings = settings or Settings()
        for name in changes:
            check_choice("A setting", name, vars(settings))
        self.model, self.settings = model, replace(settings, **changes).for_family(model.family)

    def generate(self, image: np.ndarray | PathName, timed: Stopwatch | None = None) -> list[Mask]:
        """The masks of a file, or of RGB uint8 [height, width, 3], in Meta's order."""
        timed = timed or Stopwatch()
        with timed("read"):
            sample = Sample(self.model, as_photo(image))
        return generate(sample, [self.settings], timed)[0]


@dataclass(frozen=True)
class Automatic(Method):
    store: ClassVar[str] = MASKS
    settings: Settings

    def recipe(self) -> dict[str, Any]:
        return self.settings.recipe()

    def predict(self, sample: Sample) -> Prediction:
        return self.predict_all([self], sample)[0]

    @classmethod
    def predict_all(cls, methods: Sequence[Self], sample: Sample) -> list[Prediction]:
        found = generate(sample, [method.settings for method in methods], Stopwatch())
        return [Prediction([m.rle for m in masks], [m.facts() for m in masks]) for masks in found]


def generate(sample: Sample, sweep: Sequence[Settings], timed: Stopwatch) -> list[list[Mask]]:
    """The masks under each of several settings.

    Each crop is encoded once, and each grid of points in it is decoded once.
    """
    model, size = sample.model, sample.size
    plans = {settings: _crops_and_grids(settings, size) for settings in sweep}
    users: dict[Box, dict[bytes, list[Settings]]] = defaultdict(lambda: defaultdict(list))
    for settings, plan in plans.items():
        for crop, grid in plan:
            users[crop][grid].append(settings)

    found: dict[tuple[Settings, Box, bytes], list[Mask]] = {}
    for crop, by_grid in users.items():
        with timed("encode"):
            embedding = sample.embedding(crop)
        for grid, group in by_grid.items():
            points = np.frombuffer(grid).reshape(-1, 2) * (crop[2] - crop[0], crop[3] - crop[1])
            with timed("decode"):
                candidates = Candidates(model, embedding, points, group)
            with timed("filter"):
                for settings in group:
                    masks = _filter(
                        candidates, points, settings, crop, size, model.batching.measured
                    )
                    found[settings, crop, grid] = masks
            del candidates  # Its logits make room for the next ones.

    with timed("filter"):
        cleaned: dict[tuple[Rle, int], Rle | None] = {}
        joined = {s: [m for part in plan for m in found[s, *part]] for s, plan in plans.items()}
        return [_finish(model, joined[settings], settings, cleaned) for settings in sweep]


def _crops_and_grids(settings: Settings, size: Size) -> list[tuple[Box, bytes]]:
    """Each crop with its points, as bytes so that equal grids are one key."""
    crops = crop_boxes(size, settings.crop_n_layers, settings.crop_overlap_ratio)
    grids = [layer_points(settings, layer).tobytes() for layer in range(settings.crop_n_layers + 1)]
    return [(crop, grids[layer]) for layer, crop in crops]


def _filter(
    candidates: Candidates,
    points: np.ndarray,
    settings: Settings,
    crop: Box,
    size: Size,
    ahead: int,
) -> list[Mask]:
    """Those that pass the thresholds, are not cut by the crop's edge, and survive the NMS."""
    ious, least = candidates.predicted_ious, settings.stability_score_thresh
    offset = settings.stability_score_offset
    possible = passes_iou(ious, settings.pred_iou_thresh or 0)
    queue = np.flatnonzero(possible & candidates.may_be_stable(least, offset))
    queue = queue[np.argsort(-ious[queue], kind="stable")]

    def measure(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, stability = candidates.measure(queue[places], offset)
        stable = (stability >= least) | (least == 0)
        return boxes, stable & ~cut_by_crop(boxes, crop, size)

    inner, outer = candidates.inner[queue], candidates.outer[queue]
    kept = queue[lazy_nms(inner, outer, settings.box_nms_thresh, measure, ahead)]
    parts = (
        candidates.draw(kept.tolist(), crop, size),
        ious[kept].tolist(),
        candidates.measure(kept, offset)[1].tolist(),
        (points[candidates.point_indices[kept]] + crop[:2]).tolist(),
    )
    return [
        Mask(rle, iou, stability, (x, y), crop)
        for rle, iou, stability, (x, y) in zip(*parts, strict=True)
    ]


def _finish(
    model: Model, masks: list[Mask], settings: Settings, cleaned: dict[tuple[Rle, int], Rle | None]
) -> list[Mask]:
    """Drop duplicates across crops, then clean up. `cleaned` remembers that for other settings."""
    if settings.crop_n_layers:
        masks = sorted(masks, key=lambda mask: _area(mask.crop))
        masks = _without_duplicates(masks, settings.crop_nms_thresh)
    if not (least := settings.min_mask_region_area):
        return masks
    new = [(mask.rle, least) for mask in masks if (mask.rle, least) not in cleaned]
    cleaned.update(zip(new, model.map(lambda key: remove_small_regions(*key), new), strict=True))
    # Cleaning can make new duplicates. Of those, a mask that needed no change is preferred.
    masks = sorted(masks, key=lambda mask: cleaned[mask.rle, least] is not None)
    masks = [replace(mask, rle=cleaned[mask.rle, least] or mask.rle) for mask in masks]
    return _without_duplicates(masks, max(settings.box_nms_thresh, settings.crop_nms_thresh))


def _area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _without_duplicates(masks: list[Mask], threshold: float) -> list[Mask]:
    return [masks[index] for index in nms([mask.rle.box for mask in masks], threshold)]

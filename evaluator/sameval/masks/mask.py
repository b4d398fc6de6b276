"""One of SAM's masks, with what SAM says of it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sameval.masks.rle import Box, Rle


@dataclass(frozen=True)
class Mask:
    """Kept as runs until `pixels` is called: 125 masks of 24 megapixels would be 3 GB."""

    rle: Rle
    predicted_iou: float
    stability_score: float
    point: tuple[float, float]
    """The prompt, as (x, y) in the image."""
    crop: Box
    """The part of the image that SAM saw; x1 and y1 lie just outside it."""

    @property
    def area(self) -> int:
        return self.rle.area

    def pixels(self) -> np.ndarray:
        """bool [height, width]"""
        return self.rle.to_pixels()

    def to_dict(
        self, output_mode: Literal["binary_mask", "coco_rle"] = "binary_mask"
    ) -> dict[str, Any]:
        """The record that Meta's generator returns in that `output_mode`."""
        segmentation = {"binary_mask": self.pixels, "coco_rle": self.rle.to_coco}[output_mode]
        return {
            "segmentation": segmentation(),
            "area": self.area,
            "bbox": _xywh(self.rle.box),
            "predicted_iou": self.predicted_iou,
            "point_coords": [list(self.point)],
            "stability_score": self.stability_score,
            "crop_box": _xywh(self.crop),
        }


def _xywh(box: Box) -> list[int]:
    x0, y0, x1, y1 = box
    return [x0, y0, x1 - x0, y1 - y0]

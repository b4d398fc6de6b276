"""One of SAM's masks, with what SAM says of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameval.core.geometry import Box
from sameval.core.rle import Rle
from sameval_models.errors import check_choice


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

    def to_dict(self, output_mode: str = "binary_mask") -> dict[str, Any]:
        """The record that Meta's generator returns in that `output_mode`."""
        modes: dict[str, Callable[[], object]] = {
            "binary_mask": self.pixels,
            "uncompressed_rle": self.rle.to_uncompressed,
            "coco_rle": self.rle.to_coco,
        }
        check_choice("output_mode", output_mode, modes)
        return {"segmentation": modes[output_mode]()} | self.facts()

    def facts(self) -> dict[str, Any]:
        """The rest of that record."""
        return {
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

"""What a method gives for one image, and the names of the stores that runs keep it in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameval.core.rle import Rle

MASKS, BOXES, CLICKS, HEAD, IMPORTED = "masks", "box", "click", "head", "predictions"


@dataclass(frozen=True)
class Prediction:
    masks: Sequence[Rle]
    facts: Sequence[dict[str, Any]] = ()
    """For each mask, if there are any: its scores, or the prompts that led to it."""
    soft: np.ndarray | None = None
    """uint8 [height, width]: the map that a lone mask was cut from."""

    def records(self, uncompressed: bool = False) -> list[dict[str, Any]]:
        """The masks as Meta's `amg.py` writes them."""
        encode = Rle.to_uncompressed if uncompressed else Rle.to_coco
        return [
            {"segmentation": encode(mask), "area": mask.area} | facts
            for mask, facts in zip(self.masks, self.facts or [{}] * len(self.masks), strict=True)
        ]

"""All that the report says of one run, gathered in one pass over its images."""

import base64
import io
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from sameval.batch import Progress
from sameval.data.photos import png_bytes
from sameval.pictures import error_overlay, fitted
from sameval.scoring.evaluation import Evaluation, Result
from sameval.scoring.measures import resample, weighted_f_measures
from sameval.scoring.protocols import STANDARD
from sameval.scoring.scene import Scene
from sameval_models.storage import write_whole


def data_url(image: Image.Image, quality: int) -> str:
    encoded = io.BytesIO()
    image.convert("RGB").save(encoded, "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()


@dataclass(frozen=True)
class Seen:
    counts: np.ndarray
    weighted_f: list[float]
    mask_shares: np.ndarray
    """The share of the image that each of SAM's masks covers."""
    thumbnail: str


@dataclass(frozen=True)
class Study:
    name: str
    """Unlike the run's own, unique among the runs on its dataset."""
    slug: str
    result: Result
    images: list[Seen]
    seed: int

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        name: str,
        slug: str,
        seed: int,
        thumbnail_side: int,
        masks_to: Path | None,
        progress: Progress,
    ) -> Self:
        def look(scene: Scene) -> Seen:
            photo, truth = scene.pair.photo, scene.truth(STANDARD.count_above).to_pixels()
            chosen = [mask.to_pixels() for mask in evaluation.choose(scene)]
            for selection, mask in zip(evaluation.selections, chosen, strict=True):
                if masks_to:
                    path = masks_to / slug / selection.label / f"{photo.name}.png"
                    write_whole(path, png_bytes(mask))
            small = [fitted(part, thumbnail_side) for part in (scene.photo(), chosen[0], truth)]
            return Seen(
                evaluation.count(scene),
                weighted_f_measures(chosen, truth),
                np.array([mask.area for mask in scene.found("masks")]) / math.prod(photo.size),
                data_url(Image.fromarray(np.hstack([small[0], error_overlay(*small)])), 55),
            )

        images = list(evaluation.visit(look, f"Measuring {name}", progress))
        result = Result(evaluation, np.array([image.counts for image in images]))
        return cls(name, slug, result, images, seed)

    @property
    def evaluation(self) -> Evaluation:
        return self.result.evaluation

    @property
    def title(self) -> str:
        return f"{self.evaluation.dataset.title}: {self.name}"

    @property
    def has_masks(self) -> bool:
        return "masks" in self.evaluation.sources

    @property
    def counts(self) -> np.ndarray:
        """[images, selections, 4] under the standard protocol."""
        return self.result.counts[:, 0]

    @cached_property
    def bers(self) -> np.ndarray:
        """[images, selections] standard BER of each image; NaN where it has no shadow."""
        return STANDARD.errors(self.counts)[..., 0]

    @cached_property
    def shadow_percent(self) -> np.ndarray:
        tp, _, fn, _ = self.counts[:, 0].T
        return 100 * (tp + fn) / self.counts[:, 0].sum(axis=1)

    def resampled(self, subset: str | None = None) -> np.ndarray:
        """[resamples, protocols, selections, 4]"""
        return resample(self.result.counts_of(subset), self.seed)

    def ranked(self) -> np.ndarray:
        """Images from best to worst by the first selection's BER, without those that have none."""
        bers = self.bers[:, 0]
        return np.argsort(bers, kind="stable")[: np.count_nonzero(~np.isnan(bers)) or None]

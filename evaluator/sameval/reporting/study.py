"""All that the report says of one run, gathered in one pass over its images."""

import base64
import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from sameval.core.batch import Progress
from sameval.core.pictures import error_overlay, fitted
from sameval.core.prediction import CLICKS, MASKS
from sameval.core.rle import Rle
from sameval.data.photos import map_png_bytes
from sameval.scoring.bootstrap import resample
from sameval.scoring.evaluation import Evaluation, ImageScore
from sameval.scoring.literature import method_name
from sameval.scoring.protocols import STANDARD, Counts
from sameval.scoring.result import About, Result
from sameval.scoring.scene import Scene
from sameval.store.record import RunRecord
from sameval_models.storage import fingerprint


def data_url(image: Image.Image, quality: int) -> str:
    encoded = io.BytesIO()
    image.convert("RGB").save(encoded, "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()


def image_set(evaluation: Evaluation) -> str:
    """Runs compare if this is equal: they have the same photos and the same ground truth."""
    return fingerprint([[pair.photo.sha256, pair.truth.sha256] for pair in evaluation.pairs])


def leading(evaluation: Evaluation) -> int:
    """Which selection stands for a run in its pictures: the first that is not just the baseline."""
    return next((index for index, s in enumerate(evaluation.selections) if s.needs), 0)


@dataclass(frozen=True)
class ImageFacts:
    standard: list[Counts]
    """For each selection."""
    by_clicks: list[Counts]
    """After each number of clicks, if they are selected."""
    mask_shares: np.ndarray
    """The share of the image that each of SAM's masks covers."""
    thumbnail: str


@dataclass(frozen=True, eq=False)
class Study:
    evaluation: Evaluation
    record: RunRecord
    slug: str
    result: Result
    images: list[ImageFacts]
    seed: int

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        record: RunRecord,
        slug: str,
        seed: int,
        thumbnail_side: int | None,
        save: Callable[[str, bytes], None] | None,
        progress: Progress,
    ) -> Self:
        """`save` is given each selected mask, with its path in the report."""
        has_clicks = any(selection.needs == CLICKS for selection in evaluation.selections)
        clicks = record.identity["clicks"] if has_clicks else 0

        def look(scene: Scene) -> tuple[ImageScore, ImageFacts]:
            photo, truth = scene.pair.photo, scene.truth(STANDARD.count_above)
            chosen, thumbnail = evaluation.choose(scene), ""
            for selection, mask in zip(evaluation.selections, chosen, strict=True):
                if save:
                    path = f"masks/{slug}/{selection.label}/{photo.name}.png"
                    save(path, map_png_bytes(mask.to_pixels()))
            if thumbnail_side:
                parts = scene.photo(), chosen[leading(evaluation)].to_pixels(), truth.to_pixels()
                small = [fitted(part, thumbnail_side) for part in parts]
                picture = np.hstack([small[0], error_overlay(*small)])
                thumbnail = data_url(Image.fromarray(picture), 55)
            # An image that was good enough early keeps its last mask.
            steps = (clicks and scene.found(CLICKS).masks) or [Rle.empty(photo.size)]
            by_clicks = [Counts.of(steps[min(n, len(steps) - 1)], truth) for n in range(clicks)]
            shares = np.array([m.area for m in scene.found(MASKS).masks]) / math.prod(photo.size)
            facts = ImageFacts(evaluation.count(scene, STANDARD), by_clicks, shares, thumbnail)
            return evaluation.score_image(scene), facts

        found = list(evaluation.visit(look, f"Measuring {evaluation.about.label}", progress))
        result = evaluation.result(score for score, _ in found)
        return cls(evaluation, record, slug, result, [facts for _, facts in found], seed)

    @property
    def about(self) -> About:
        return self.evaluation.about

    @property
    def title(self) -> str:
        return f"{self.about.dataset_title}: {self.about.label}"

    @property
    def leading_label(self) -> str:
        return self.evaluation.selections[leading(self.evaluation)].label

    @property
    def has_masks(self) -> bool:
        return MASKS in self.evaluation.sources

    @cached_property
    def image_set(self) -> str:
        return image_set(self.evaluation)

    @cached_property
    def methods(self) -> list[str]:
        """A name for each selection, which is the same on every dataset."""
        return [method_name(self.result, selection) for selection in self.result.selections]

    @cached_property
    def counts(self) -> np.ndarray:
        """[images, selections, 4] under the standard protocol."""
        return np.array([image.standard for image in self.images])

    @cached_property
    def errors(self) -> np.ndarray:
        """[selections, 3]: the pooled standard errors."""
        return STANDARD.errors(self.counts.sum(axis=0))

    @cached_property
    def bers(self) -> np.ndarray:
        """[images, selections] standard BER of each image; NaN where it has no shadow."""
        return STANDARD.errors(self.counts)[..., 0]

    @cached_property
    def resampled_bers(self) -> np.ndarray:
        """[resamples, selections] pooled standard BER."""
        return STANDARD.errors(resample(self.counts, self.seed))[..., 0]

    @cached_property
    def shadow_percent(self) -> np.ndarray:
        tp, _, fn, _ = self.counts[:, 0].T
        return 100 * (tp + fn) / self.counts[:, 0].sum(axis=1)

    def ranked(self) -> np.ndarray:
        """Images from best to worst by the leading BER, without those that have none."""
        bers = self.bers[:, leading(self.evaluation)]
        return np.argsort(bers, kind="stable")[: np.count_nonzero(~np.isnan(bers)) or None]

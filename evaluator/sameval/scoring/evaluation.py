"""Counting pixels over a dataset, for each selection and protocol."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sameval.core.batch import Progress, for_each, quiet
from sameval.core.prediction import HEAD
from sameval.core.rle import Rle
from sameval.data.pairs import Pair
from sameval.scoring.comparison import Comparison, Truth
from sameval.scoring.measures import STRETCHED, Means, Measure, Value
from sameval.scoring.protocols import PROTOCOLS, STANDARD, Counts, Protocol
from sameval.scoring.result import About, Result
from sameval.scoring.scene import Scene, Source
from sameval.scoring.selections import Selection
from sameval_models.errors import SamevalError


class ImageScore(NamedTuple):
    counts: np.ndarray
    """[protocols, selections, 4]"""
    values: list[list[Value]]
    """For each selection, each measure's."""
    has_soft_map: bool


@dataclass(frozen=True)
class Evaluation:
    """What is to be scored: checked pairs, selections, and the sources that those read."""

    about: About
    pairs: Sequence[Pair]
    selections: Sequence[Selection]
    sources: Mapping[str, Source]
    measures: Sequence[Measure] = ()
    wanted_protocols: Sequence[str] = tuple(PROTOCOLS)
    remarks: Sequence[str] = ()

    @cached_property
    def protocols(self) -> list[Protocol]:
        """Counting every value over 0 as shadow would count a JPEG's noise."""
        wanted = [PROTOCOLS[name] for name in self.wanted_protocols]
        usable = [protocol for protocol in wanted if protocol.count_above or not self._lossy]
        if not usable:
            raise SamevalError(f"--protocol {wanted[0].name} cannot count JPEG masks.")
        return usable

    @cached_property
    def _lossy(self) -> Pair | None:
        return next((pair for pair in self.pairs if pair.truth.lossy), None)

    def visit[Done](
        self,
        look: Callable[[Scene], Done],
        stage: str,
        progress: Progress = quiet,
        pairs: Sequence[Pair] | None = None,
    ) -> Iterator[Done]:
        """Apply `look` to the scene of each pair, or of those given."""
        for selection in self.selections:
            if selection.needs and selection.needs not in self.sources:
                name = selection.name
                mend = (
                    "--head FILE" if selection.needs == HEAD else f"`sameval run --select {name}`"
                )
                raise SamevalError(f"{self.about.run} has nothing for --select {name}: use {mend}.")
        share = self._shadow_share if any(s.pooled for s in self.selections) else math.nan
        pairs = self.pairs if pairs is None else pairs
        return for_each(lambda pair: look(Scene(pair, self.sources, share)), pairs, stage, progress)

    @cached_property
    def _shadow_share(self) -> float:
        def shadow(pair: Pair) -> int:
            return int(np.count_nonzero(pair.truth.read() > STANDARD.count_above))

        pixels = sum(math.prod(pair.photo.size) for pair in self.pairs)
        return sum(for_each(shadow, self.pairs, "Reading masks")) / pixels

    def choose(self, scene: Scene, protocol: Protocol = STANDARD) -> list[Rle]:
        """The mask of each selection."""
        return [scene.chosen(s.choose, protocol.select_above) for s in self.selections]

    def count(self, scene: Scene, protocol: Protocol) -> list[Counts]:
        return [scene.counts(s.choose, protocol) for s in self.selections]

    def score_image(self, scene: Scene) -> ImageScore:
        counts = np.array([self.count(scene, protocol) for protocol in self.protocols])
        if not self.measures:
            return ImageScore(counts, [[] for _ in self.selections], False)
        truth = Truth(scene.grey)
        softs = [scene.found(s.needs).soft if s.needs else None for s in self.selections]
        parts = zip(self.choose(scene), softs, self.count(scene, STANDARD), strict=True)
        comparisons = [Comparison(mask, soft, truth, own) for mask, soft, own in parts]
        values = [[measure.of_image(c) for measure in self.measures] for c in comparisons]
        return ImageScore(counts, values, any(soft is not None for soft in softs))

    def result(self, scores: Iterable[ImageScore]) -> Result:
        """Pool the scores of all the pairs, in their order."""
        means: dict[str | None, list[Means]] = defaultdict(
            lambda: [Means(self.measures) for _ in self.selections]
        )
        counts, has_soft_maps = [], False
        for score, pair in zip(scores, self.pairs, strict=True):
            counts.append(score.counts)
            has_soft_maps |= score.has_soft_map
            for subset in {None, pair.photo.subset or None}:
                for mean, values in zip(means[subset], score.values, strict=True):
                    mean.add(values)
        remarks = list(self.remarks)
        if self._lossy and len(self.protocols) < len(self.wanted_protocols):
            remarks.append(
                f"The published protocol is left out: masks such as {self._lossy.truth.path.name} "
                f"are JPEG, and it would count their noise as {self.about.target}."
            )
        if has_soft_maps and any(measure.stretches for measure in self.measures):
            remarks.append(STRETCHED)
        return Result(
            self.about,
            [pair.photo.name for pair in self.pairs],
            [protocol.name for protocol in self.protocols],
            [selection.name for selection in self.selections],
            np.array(counts),
            {subset: [mean.figures() for mean in found] for subset, found in means.items()},
            tuple(remarks),
        )

    def score(self, progress: Progress = quiet) -> Result:
        stage = f"Scoring {self.about.dataset_title}"
        return self.result(self.visit(self.score_image, stage, progress))

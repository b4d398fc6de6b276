"""Counting pixels over a dataset, for each selection and protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from sameval.batch import Progress, for_each, quiet
from sameval.data.datasets import Dataset
from sameval.data.pairs import Pair
from sameval.masks.rle import Rle
from sameval.scoring.protocols import PROTOCOLS, STANDARD, Counts, Protocol
from sameval.scoring.scene import Scene, Source
from sameval.scoring.selections import Selection
from sameval_models.errors import SamevalError

Seen = TypeVar("Seen")


@dataclass(frozen=True)
class Row:
    """One line of results. Errors are in percent, and None where they are undefined."""

    dataset: str
    subset: str | None
    selection: str | None
    protocol: str
    images: int
    tp: int
    fp: int
    fn: int
    tn: int
    ber: float | None
    shadow_error: float | None
    non_shadow_error: float | None


@dataclass(frozen=True)
class Evaluation:
    """What is to be scored: checked pairs, selections, and the sources that those read."""

    name: str
    dataset: Dataset
    pairs: Sequence[Pair]
    selections: Sequence[Selection]
    sources: dict[str, Source]

    @cached_property
    def protocols(self) -> list[Protocol]:
        """Counting every value over 0 as shadow would count a JPEG's noise."""
        lossy = any(pair.truth.lossy for pair in self.pairs)
        return [protocol for protocol in PROTOCOLS if protocol.count_above or not lossy]

    def visit(
        self,
        look: Callable[[Scene], Seen],
        stage: str,
        progress: Progress = quiet,
        pairs: Sequence[Pair] | None = None,
    ) -> Iterator[Seen]:
        """Apply `look` to the scene of each pair, or of those given."""
        for selection in self.selections:
            if selection.needs and selection.needs not in self.sources:
                given = "--head FILE" if selection.needs == "head" else "masks"
                raise SamevalError(
                    f"--select {selection.name} needs {given}; {self.name} has none."
                )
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
        return [s.choose(scene, scene.truth(protocol.select_above)) for s in self.selections]

    def count(self, scene: Scene) -> np.ndarray:
        """[protocols, selections, 4]"""
        return np.array(
            [
                [Counts.of(mask, scene.truth(p.count_above)) for mask in self.choose(scene, p)]
                for p in self.protocols
            ]
        )

    def score(self, progress: Progress = quiet) -> "Result":
        stage = f"Scoring {self.dataset.title}"
        return Result(self, np.array(list(self.visit(self.count, stage, progress))))


@dataclass(frozen=True)
class Result:
    """The figures of one run on one dataset."""

    evaluation: Evaluation
    counts: np.ndarray
    """[images, protocols, selections, 4]: tp, fp, fn and tn."""

    @property
    def image_names(self) -> list[str]:
        return self.evaluation.dataset.names

    @property
    def whole(self) -> bool:
        """Whether it covers a whole official test split."""
        return len(self.counts) == self.evaluation.dataset.official_size

    @property
    def extent(self) -> str:
        official, count = self.evaluation.dataset.official_size, len(self.counts)
        images = f"{count} image{'s' * (count != 1)}"
        if official is None or self.whole:
            return images
        return (
            f"{images}, {'partial' if count < official else 'unofficial'}: the split has {official}"
        )

    @property
    def notes(self) -> list[str]:
        """Why some figures are missing."""
        notes = []
        if lossy := next(
            (pair.truth.path for pair in self.evaluation.pairs if pair.truth.lossy), None
        ):
            notes.append(
                f"The published protocol is left out: masks such as {lossy.name} are JPEG, and it "
                "would count their noise as shadow."
            )
        if any(row.ber is None for row in self.rows):
            notes.append(
                "An error is undefined where it has no pixels to divide by, such as no shadow."
            )
        return notes

    def counts_of(self, subset: str | None) -> np.ndarray:
        return self.counts[[subset in (None, pair.photo.subset) for pair in self.evaluation.pairs]]

    @cached_property
    def rows(self) -> list[Row]:
        """`standard` first; within a protocol the whole dataset, then its subsets."""
        evaluation, rows = self.evaluation, []
        subsets = sorted({pair.photo.subset for pair in evaluation.pairs} - {""})
        for index, protocol in enumerate(evaluation.protocols):
            for subset in [None, *subsets]:
                counts = self.counts_of(subset)[:, index]
                for selection, total in zip(evaluation.selections, counts.sum(0), strict=True):
                    tp, fp, fn, tn = total.tolist()
                    errors = [None if np.isnan(e) else float(e) for e in protocol.errors(total)]
                    names = evaluation.dataset.name, subset, selection.name, protocol.name
                    rows.append(Row(*names, len(counts), tp, fp, fn, tn, *errors))
        return rows

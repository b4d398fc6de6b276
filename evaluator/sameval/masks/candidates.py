"""The masks that SAM proposes for one crop, held as logits on the device."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sameval.inference.model import Model, resized_size
from sameval.inference.runtime import Value
from sameval.masks.reductions import bounds_graph, measure_graph
from sameval.masks.rle import Box, Size
from sameval.masks.tiles import Tiling
from sameval.settings import Settings
from sameval_models.errors import SamevalError
from sameval_models.exported import CANDIDATES

HELD_POINTS = 1024
"""Logits are held for this many points, 800 MB at most. The rest are decoded again if needed."""


@dataclass(frozen=True, slots=True)
class Candidate:
    number: int
    """Three times its point's index, plus which of the three masks it is."""
    predicted_iou: float
    inner: np.ndarray
    outer: np.ndarray
    """Boxes between which its own lies."""
    best_stability: float
    mixed_tiles: int
    logits: Value | None
    """Shared with the candidates that were upscaled with it."""
    index: int
    """Its place in `logits`."""


class Candidates:
    """Proposes masks for `points` ([n, 2] pixels as x, y), and measures those asked for."""

    def __init__(
        self, model: Model, embedding: Value, size: Size, points: np.ndarray, settings: Settings
    ) -> None:
        self.model, self.settings = model, settings
        resized = resized_size(*size)
        self.points = (points * (np.divide(resized, size)[::-1])).astype(np.float32)
        self.tiling = Tiling(size, resized)
        inputs = {"embedding": embedding, "extent": np.array(self.tiling.shape)}
        tables = self.tiling.tables() | {"offset": np.array([settings.stability_score_offset], "f")}
        self._tables = model.context.run(inputs, keep=model.context.outputs)
        self._tables |= {name: model.device.put(table) for name, table in tables.items()}
        self._bounds = model.session_of(bounds_graph)
        self._measure = model.session_of(measure_graph)

    def propose(self) -> list[Candidate]:
        """Every candidate that passes the IoU threshold, in the order of the points."""
        tuned = self.model.batching.points
        size = self.settings.points_per_batch or tuned
        if not self.model.device.is_cuda:
            size = min(size, tuned)

        def decode(start: int) -> list[Candidate]:
            found = self._decode(start, start + size, self.settings.pred_iou_thresh)
            return [c if start < HELD_POINTS else replace(c, logits=None) for c in found]

        return [*itertools.chain(*self.model.map(decode, range(0, len(self.points), size)))]

    def _decode(self, start: int, stop: int, threshold: float) -> Iterator[Candidate]:
        model = self.model
        state = model.decoder.run(
            self._tables | {"points": self.points[start:stop]},
            keep=[name for name in model.decoder.outputs if name != "iou"],
        )
        iou = state["iou"]
        if not np.isfinite(iou).all():
            raise SamevalError(f"The model overflowed in {model.precision}: its scores are NaN.")
        passing = iou > threshold if threshold > 0 else np.ones_like(iou, bool)
        good = np.flatnonzero(passing.any(axis=1))
        for first in range(0, len(good), model.batching.upscaled):
            prompts = good[first : first + model.batching.upscaled]
            logits = model.upscaler.run(self._tables | state | {"chosen": prompts}, keep=["logits"])
            chosen = np.flatnonzero(passing[prompts])
            found = self._bounds.run(self._tables | logits | {"chosen": chosen}, keep=["kept"])
            numbers = prompts[chosen // CANDIDATES] * CANDIDATES + chosen % CANDIDATES
            inner, outer = self.tiling.boxes(found["inner"]), self.tiling.boxes(found["outer"])
            for index, number in enumerate(numbers.tolist()):
                yield Candidate(
                    start * CANDIDATES + number,
                    iou.item(number),
                    inner[index],
                    outer[index],
                    found["best_stability"].item(index),
                    int(found["mixed_tiles"][index]),
                    found["kept"],
                    index,
                )

    def measure(self, candidates: list[Candidate]) -> tuple[np.ndarray, np.ndarray]:
        """Their exact boxes [n, 4] and stability scores [n]."""
        reached = np.empty((len(candidates), 4))
        stability = np.empty(len(candidates), np.float32)
        groups = list(self._groups(candidates))

        def measure(group: list[int]) -> dict[str, Value]:
            return self._run([candidates[i] for i in group], ["reached", "stability"])

        for group, found in zip(groups, self.model.map(measure, groups), strict=True):
            reached[group], stability[group] = found["reached"], found["stability"]
        return self.tiling.boxes(reached), stability

    def pixels(self, candidate: Candidate, box: Box) -> np.ndarray:
        """The part of its mask in `box`."""
        found = self._run([candidate], ["solid", "mixed", "pixels"])
        return self.tiling.assemble(box, found["solid"][0], found["mixed"][1], found["pixels"])

    def _groups(self, candidates: list[Candidate]) -> Iterator[list[int]]:
        """Indices of candidates that share their logits, and fit in one call."""
        together: dict[object, list[int]] = {}
        for i, candidate in enumerate(candidates):
            key = (candidate.number,) if candidate.logits is None else id(candidate.logits)
            together.setdefault(key, []).append(i)
        height, width = self.tiling.tile_shape
        for indices in together.values():
            group, pixels = [], 0
            for i in indices:
                group.append(i)
                pixels += candidates[i].mixed_tiles * height * width
                if pixels >= self.model.batching.pixels or i == indices[-1]:
                    yield group
                    group, pixels = [], 0

    def _run(self, group: list[Candidate], fetch: list[str]) -> dict[str, Value]:
        if group[0].logits is None:
            point, mask = divmod(group[0].number, CANDIDATES)
            group = [list(self._decode(point, point + 1, threshold=0))[mask]]
        inputs = {"logits": group[0].logits, "chosen": np.array([c.index for c in group])}
        return self._measure.run(self._tables | inputs, fetch)

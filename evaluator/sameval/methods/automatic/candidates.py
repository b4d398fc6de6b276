"""The masks that SAM proposes for one grid of points, before any is filtered or resized.

Their logits stay on the device. At first only bounds on each one's box and stability are known.
The exact values and the pixels are worked out when asked for, and remembered, so that several
settings can filter the same candidates.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sameval.core.geometry import Box, Size
from sameval.core.rle import Rle
from sameval.core.settings import Settings
from sameval.inference.model import Embedding, Model
from sameval.inference.session import Value
from sameval.methods.automatic.reductions import bounds_graph, measure_graph
from sameval.methods.automatic.tiles import STRIDE, Tiling
from sameval_models.exported import CANDIDATES

HELD_POINTS = 1024
"""Logits are held for this many points, 800 MB at most. The rest are decoded again if needed."""


@dataclass(frozen=True, eq=False)
class _Batch:
    """Candidates that were upscaled together, and which of their tiles are solid or mixed."""

    logits: Value
    solid: np.ndarray
    mixed: np.ndarray


@dataclass(frozen=True)
class _Resized:
    """The mixed tiles of some candidates, resized. Tiles come candidate by candidate."""

    solid: np.ndarray
    """[candidates, tile rows, tile columns]"""
    owner: np.ndarray
    tile: np.ndarray
    """For each mixed tile, which of the candidates it belongs to, and its number."""
    outputs: dict[str, np.ndarray]


class Candidates:
    """Those for `points` ([n, 2] pixels, as x, y) that any of the `settings` could keep.

    They are numbered in the order of their points, and each attribute has a row for each.
    """

    def __init__(
        self, model: Model, embedding: Embedding, points: np.ndarray, settings: Sequence[Settings]
    ) -> None:
        self._model, self._tiling = model, Tiling(embedding.frame)
        self._points = embedding.frame.encoder_points(points)
        self._tables = model.grid_tables(embedding, self._tiling.shape)
        # A tile that is solid or empty at the widest offset is so at any other.
        self._widest = max(s.stability_score_offset for s in settings)
        least_iou = min(s.pred_iou_thresh or 0 for s in settings)
        size = min(s.points_per_batch or model.batching.points for s in settings)
        if not model.device.provider.is_gpu:
            size = min(size, model.batching.points)

        def propose(start: int) -> list[tuple[dict[str, np.ndarray], _Batch | None]]:
            found = self._propose(start, start + size, least_iou)
            return [(facts, batch if start < HELD_POINTS else None) for facts, batch in found]

        found = [f for some in model.map(propose, range(0, len(points), size)) for f in some]
        self._batches = [batch for facts, batch in found for _ in facts["number"]]

        def column(name: str) -> np.ndarray:
            return np.concatenate([facts[name] for facts, _ in found] or [np.zeros(0, int)])

        self._numbers, self._places = column("number"), column("place")
        self._mixed_tiles, self._best_stability = column("mixed_tiles"), column("best_stability")
        self.point_indices, self.predicted_ious = self._numbers // CANDIDATES, column("iou")
        self.inner, self.outer = (self._tiling.boxes(column(n).reshape(-1, 4)) for n in _BOUNDS)
        """Boxes between which its own lies."""
        self._boxes = np.zeros((len(self._numbers), 4), int)
        self._stabilities: dict[float, dict[int, np.float32]] = {}
        self._drawn: dict[int, Rle] = {}

    def may_be_stable(self, least: float, offset: float) -> np.ndarray:
        """False for those whose stability is certain to be under `least`."""
        if offset < self._widest:
            return np.ones(len(self._numbers), bool)
        # The slack is for rounding. NaN, of a mask that may be empty, stays in.
        return ~(self._best_stability < least - 1e-5)

    def measure(self, indices: np.ndarray, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """Their exact boxes [n, 4] and stability scores [n]."""
        tiling, known = self._tiling, self._stabilities.setdefault(offset, {})

        def measure(group: list[int]) -> None:
            resized = self._resize(group, offset, ["above", "not_below", "reach"])
            solid, found = resized.solid * tiling.areas, resized.outputs
            reach = tiling.reach(solid.sum(axis=2), solid.sum(axis=1))
            above = not_below = solid.sum(axis=(1, 2), dtype=float)
            if found:
                padding = math.prod(tiling.tile_shape) - tiling.areas.ravel()[resized.tile]
                loose = found["not_below"] - padding if offset > 0 else found["not_below"]
                above = above + np.bincount(resized.owner, found["above"], len(group))
                not_below = not_below + np.bincount(resized.owner, loose, len(group))
                owners, starts = np.unique(resized.owner, return_index=True)
                reach[owners] = np.maximum(
                    reach[owners], np.maximum.reduceat(found["reach"], starts)
                )
            self._boxes[group] = tiling.boxes(reach)
            with np.errstate(invalid="ignore"):
                known.update(zip(group, above.astype("f") / not_below.astype("f"), strict=True))

        list(
            self._model.map(measure, self._groups([i for i in indices.tolist() if i not in known]))
        )
        return self._boxes[indices], np.array([known[i] for i in indices.tolist()], np.float32)

    def draw(self, indices: list[int], crop: Box, size: Size) -> list[Rle]:
        """The masks of measured candidates, in the image of `size` that `crop` was cut from."""

        def draw(group: list[int]) -> None:
            resized = self._resize(group, self._widest, ["pixels"])
            pixels = resized.outputs.get("pixels", np.zeros((0, *self._tiling.tile_shape), bool))
            for place, index in enumerate(group):
                own = slice(*np.searchsorted(resized.owner, [place, place + 1]))
                box = left, top, _, _ = tuple(self._boxes[index].tolist())
                solid = resized.solid[place]
                window = self._tiling.assemble(box, solid, resized.tile[own], pixels[own])
                self._drawn[index] = Rle.from_pixels(window, size, crop[0] + left, crop[1] + top)

        list(self._model.map(draw, self._groups([i for i in indices if i not in self._drawn])))
        return [self._drawn[index] for index in indices]

    def _propose(
        self, start: int, stop: int, least_iou: float
    ) -> Iterator[tuple[dict[str, np.ndarray], _Batch]]:
        """For each batch from those points: facts with a row for each candidate, and its logits."""
        inputs = self._tiling.tables | {"offset": np.array([self._widest], np.float32)}
        for some in self._model.propose(self._tables, self._points[start:stop], least_iou):
            chosen = {"logits": some.logits, "chosen": some.places.astype(np.int32)}
            found = self._model.session(bounds_graph).run(inputs | chosen, keep=["kept"])
            facts = {
                n: self._tiling.reach(found[f"{n}_rows"], found[f"{n}_columns"]) for n in _BOUNDS
            }
            facts |= {
                "number": some.numbers + start * CANDIDATES,
                "place": np.arange(len(some.numbers)),
                "iou": some.predicted_ious,
                "best_stability": found["best_stability"],
                "mixed_tiles": np.array([np.count_nonzero(mixed) for mixed in found["mixed"]]),
            }
            yield facts, _Batch(found["kept"], found["solid"], found["mixed"])

    def _groups(self, indices: list[int]) -> Iterator[list[int]]:
        """Cut candidates into groups that share a batch, and whose pixels fit in one call."""
        together: dict[object, list[int]] = {}
        for index in indices:
            together.setdefault(self._batches[index] or index, []).append(index)
        most = self._model.batching.pixels / math.prod(self._tiling.tile_shape)
        for members in together.values():
            group, tiles = [], 0
            for index in members:
                group.append(index)
                tiles += self._mixed_tiles[index]
                if tiles >= most or index == members[-1]:
                    yield group
                    group, tiles = [], 0

    def _resize(self, group: list[int], offset: float, fetch: list[str]) -> _Resized:
        batch, places = self._batches[group[0]], self._places[group]
        if batch is None:
            point, place = divmod(int(self._numbers[group[0]]), CANDIDATES)
            ((_, batch),), places = self._propose(point, point + 1, least_iou=0), np.array([place])
        rows, columns = self._tiling.shape
        owner, tile = np.divmod(np.flatnonzero(batch.mixed[places]), rows * columns)
        where = {"row": tile // columns, "column": tile % columns}
        where["start"] = places[owner] * rows * columns * STRIDE**2
        inputs = {name: indices.astype(np.int32) for name, indices in where.items()}
        inputs |= {"logits": batch.logits, "offset": np.array([offset], np.float32)}
        graph = self._model.session(measure_graph)
        outputs = graph.run(self._tiling.tables | inputs, fetch) if len(tile) else {}
        return _Resized(batch.solid[places], owner, tile, outputs)


_BOUNDS = ("inner", "outer")

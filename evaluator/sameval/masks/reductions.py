"""Graphs that boil logits down on the device, to the few numbers that numpy decides on.

Both take `logits` [n, rows, columns], the indices of the `chosen` ones, the stability `offset`
and the tables of a `Tiling`.
"""

import numpy as np

from sameval.masks.tiles import PATCH, STRIDE
from sameval_models.graph import Graph, Tensor


class _Tiles:
    """The range of each tile of the chosen logits, as [chosen, tiles]."""

    def __init__(self, g: Graph) -> None:
        self.g = g
        logits = g.input("logits", ["n", "rows", "columns"])
        self.logits = logits.take(g.input("chosen", ["chosen"], np.int64))
        self.offset = g.input("offset", [1])
        self.area, self.reach = g.input("area", ["tiles"]), g.input("reach", [4, "tiles"])
        self.high, self.low = self._highest(self.logits), -self._highest(-self.logits)
        self.mixed = (self.high > -self.offset) & (self.low <= self.offset) & (self.area > 0.0)

    def _highest(self, logits: Tensor) -> Tensor:
        pooled = self.g.MaxPool(
            self.g.Unsqueeze(logits, [1]),
            kernel_shape=[PATCH, PATCH],
            strides=[STRIDE, STRIDE],
            pads=[0, 0, PATCH - STRIDE, PATCH - STRIDE],
        )
        return pooled.reshape(0, -1)

    def area_of(self, tiles: Tensor) -> Tensor:
        """[chosen, tiles]"""
        return _number(tiles) * self.area

    def reach_of(self, tiles: Tensor) -> Tensor:
        """[chosen, 4, tiles]"""
        return _number(tiles).reshape(0, 1, -1) * self.reach


def _number(condition: Tensor) -> Tensor:
    return condition.astype(np.float32)


def bounds_graph() -> Graph:
    """What the ranges of the tiles alone tell of each mask's box and stability."""
    g = Graph("bounds")
    tiles = _Tiles(g)
    low, high, offset = tiles.low, tiles.high, tiles.offset
    g.output("kept", tiles.logits, ["chosen", "rows", "columns"])
    g.output("inner", tiles.reach_of(low > 0.0).max(2), ["chosen", 4])
    g.output("outer", tiles.reach_of(high > 0.0).max(2), ["chosen", 4])
    best = tiles.area_of(high > offset).sum(1) / tiles.area_of(low > -offset).sum(1)
    g.output("best_stability", best, ["chosen"])
    g.output("mixed_tiles", _number(tiles.mixed).sum(1), ["chosen"])
    return g


def measure_graph() -> Graph:
    """Each mask's exact box, stability and pixels, resizing only the mixed tiles."""
    g = Graph("measure")
    tiles = _Tiles(g)
    offset = tiles.offset
    where = g.NonZero(tiles.mixed)
    mask, tile = where.take(0), where.take(1)
    row, column = (g.input(name, ["tiles"], np.int64).take(tile) for name in ("row", "column"))

    shape = g.Shape(tiles.logits)
    start = g.Unsqueeze(mask * (shape.take(1) * shape.take(2)), [1, 2])
    patch = g.input("patch", ["tiles", PATCH, PATCH], np.int64).take(tile) + start
    down = g.input("row_weights", ["tile_rows", "height", PATCH]).take(row)
    across = g.input("column_weights", ["tile_columns", PATCH, "width"]).take(column)
    pixels = down @ tiles.logits.reshape(-1).take(patch) @ across  # [mixed, height, width]

    solid = tiles.low > offset
    places = where.transpose(1, 0)

    def count(values: Tensor) -> Tensor:
        return g.ReduceSum(values, [1, 2], keepdims=0)

    def total(of_mixed: Tensor) -> Tensor:
        return g.ScatterND(tiles.area_of(solid), places, of_mixed).sum(1)

    # Padding pixels are 0, so they are never above +offset, and at most -offset only if that is 0.
    above = count(_number(pixels > offset))
    loose = tiles.area.take(tile) - count(_number(pixels <= -offset))
    loose = g.Where(offset > 0.0, loose, above)
    g.output("stability", total(above) / total(loose), ["chosen"])

    def reach(table: Tensor, highest: Tensor) -> Tensor:
        return (table * g.Unsqueeze(_number(highest > 0.0), [1])).max(2)

    sides = [
        reach(g.input("column_reach", ["tile_columns", 2, "width"]).take(column), pixels.max(1)),
        reach(g.input("row_reach", ["tile_rows", 2, "height"]).take(row), pixels.max(2)),
    ]
    reaches = tiles.reach_of(solid).transpose(0, 2, 1)
    reaches = g.ScatterND(reaches, places, g.Concat(*sides, axis=1)).transpose(0, 2, 1)
    g.output("reached", reaches.max(2), ["chosen", 4])

    g.output("solid", solid, ["chosen", "tiles"], bool)
    g.output("mixed", where, [2, "mixed"], np.int64)
    g.output("pixels", pixels > 0.0, ["mixed", "height", "width"], bool)
    return g

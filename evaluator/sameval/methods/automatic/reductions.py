"""Graphs that boil logits down on the device, to the few numbers that numpy decides on.

Both take `logits` [n, rows, columns], the stability `offset` and the tables of a `Tiling`.
"""

import numpy as np

from sameval.methods.automatic.tiles import PATCH, STRIDE
from sameval_models.graph import Graph, Tensor


def _number(condition: Tensor) -> Tensor:
    return condition.astype(np.float32)


def bounds_graph() -> Graph:
    """What the range of each tile tells of the `chosen` masks, without resizing any.

    A tile is `solid` if all of it lies above +offset, and `mixed` if it is neither that nor all
    below -offset. A mask holds its `inner` tiles whole, and lies within its `outer` ones.
    """
    g = Graph("bounds")
    logits = g.input("logits", ["n", "rows", "columns"]).take(g.input("chosen", ["m"], np.int32))
    offset, areas = g.input("offset", [1]), g.input("areas", ["tile_rows", "tile_columns"])
    g.output("kept", logits, ["m", "rows", "columns"])

    def highest(x: Tensor) -> Tensor:
        window = {"kernel_shape": [PATCH, PATCH], "strides": [STRIDE, STRIDE]}
        pooled = g.MaxPool(g.Unsqueeze(x, [1]), pads=[0, 0, *[PATCH - STRIDE] * 2], **window)
        return g.Squeeze(pooled, [1])

    high, low = highest(logits), -highest(-logits)
    per_tile = ["m", "tile_rows", "tile_columns"]
    g.output("solid", low > offset, per_tile, bool)
    g.output("mixed", (high > -offset) & (low <= offset) & (areas > 0.0), per_tile, bool)
    for name, tiles in [("inner", low > 0.0), ("outer", high > 0.0)]:
        pixels = _number(tiles) * areas
        g.output(f"{name}_rows", pixels.sum(2), ["m", "tile_rows"])
        g.output(f"{name}_columns", pixels.sum(1), ["m", "tile_columns"])
    most, least = (
        (_number(t) * areas).reshape(0, -1).sum(1) for t in (high > offset, low > -offset)
    )
    g.output("best_stability", most / least, ["m"])
    return g


def measure_graph() -> Graph:
    """Resize some tiles, each given by its `row`, its `column` and the `start` of its mask in the
    flattened logits. Pixels that pad a tile to the common size are 0."""
    g = Graph("measure")
    logits, offset = g.input("logits", ["n", "rows", "columns"]), g.input("offset", [1])
    row, column, start = (g.input(name, ["m"], np.int32) for name in ("row", "column", "start"))
    patch = g.input("row_logits", ["tile_rows", PATCH, 1], np.int32).take(row)
    patch = patch + start.reshape(-1, 1, 1)
    patch = patch + g.input("column_logits", ["tile_columns", 1, PATCH], np.int32).take(column)
    down = g.input("row_weights", ["tile_rows", "height", PATCH]).take(row)
    across = g.input("column_weights", ["tile_columns", PATCH, "width"]).take(column)
    pixels = down @ logits.reshape(-1).take(patch) @ across
    g.output("pixels", pixels > 0.0, ["m", "height", "width"], bool)

    for name, level in [("above", offset), ("not_below", -offset)]:
        g.output(name, _number(pixels > level).reshape(0, -1).sum(1), ["m"])

    def reach(table: Tensor, highest: Tensor) -> Tensor:
        return (table * g.Unsqueeze(_number(highest > 0.0), [1])).max(2)

    sides = [
        reach(g.input("column_reach", ["tile_columns", 2, "width"]).take(column), pixels.max(1)),
        reach(g.input("row_reach", ["tile_rows", 2, "height"]).take(row), pixels.max(2)),
    ]
    g.output("reach", g.Concat(*sides, axis=1), ["m", 4])
    return g

"""The resize from logits to pixels, cut into tiles so that most of it can be skipped.

That resize is one linear map per axis, in which a pixel is a weighted mean of at most three
neighbouring logits. A tile is the pixels whose first logit lies in one 4x4 block, so it depends on
a 6x6 patch and stays within that patch's range. Only tiles along a mask's outline need resizing,
whatever the image's size.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sameval.core.geometry import Box, Frame

STRIDE, PATCH = 4, 6


@dataclass(frozen=True)
class Axis:
    """The tiles along one axis, each padded to the same number of pixels."""

    weights: np.ndarray
    """[tiles, pixels, 6], zero for padding."""
    tile: np.ndarray
    """The tile of each pixel of the image."""
    slot: np.ndarray
    """Its place within that tile."""

    @classmethod
    def of(cls, taps: np.ndarray, shares: np.ndarray) -> Self:
        """From `Frame.taps`."""
        tile = taps[:, 0] // STRIDE
        slot = np.arange(len(tile)) - np.searchsorted(tile, tile)
        weights = np.zeros((taps.max() // STRIDE + 1, slot.max() + 1, PATCH), np.float32)
        np.add.at(weights, (tile[:, None], slot[:, None], taps - STRIDE * tile[:, None]), shares)
        return cls(weights, tile, slot)

    def __len__(self) -> int:
        return len(self.weights)

    def sizes(self) -> np.ndarray:
        return np.bincount(self.tile, minlength=len(self))

    def logits(self) -> np.ndarray:
        """[tiles, 6] indices of each tile's logits."""
        indices = STRIDE * np.arange(len(self))[:, None] + np.arange(PATCH)
        return np.minimum(indices, STRIDE * len(self) - 1)

    def reach(self) -> np.ndarray:
        """[tiles, 2, pixels]: each pixel counted from 1 from the far and near end; padding is 0.

        In this form all four sides of a box are maxima, and an empty mask reaches 0.
        """
        reach = np.zeros((len(self), 2, self.weights.shape[1]), np.float32)
        counted = np.arange(1, len(self.tile) + 1)
        reach[self.tile, 0, self.slot], reach[self.tile, 1, self.slot] = counted[::-1], counted
        return reach


class Tiling:
    """The tiles of an image. They are numbered row by row."""

    def __init__(self, frame: Frame) -> None:
        self.size = frame.size
        self.rows, self.columns = rows, columns = Axis.of(*frame.taps(0)), Axis.of(*frame.taps(1))
        self.shape = len(rows), len(columns)
        self.tile_shape = rows.weights.shape[1], columns.weights.shape[1]
        self.areas = np.outer(rows.sizes(), columns.sizes()).astype(np.float32)
        self.tables = {
            "areas": self.areas,
            "row_logits": (rows.logits()[:, :, None] * STRIDE * len(columns)).astype(np.int32),
            "column_logits": columns.logits()[:, None, :].astype(np.int32),
            "row_weights": rows.weights,
            "column_weights": np.ascontiguousarray(columns.weights.transpose(0, 2, 1)),
            "row_reach": rows.reach(),
            "column_reach": columns.reach(),
        }
        """The inputs that the graphs of `reductions` share."""
        self._row_reach, self._column_reach = rows.reach().max(2).T, columns.reach().max(2).T

    def reach(self, in_rows: np.ndarray, in_columns: np.ndarray) -> np.ndarray:
        """[n, 4] reaches of masks of whole tiles, from their pixels in each row and column of
        tiles."""
        across = ((in_columns > 0)[:, None] * self._column_reach).max(axis=2)
        return np.hstack([across, ((in_rows > 0)[:, None] * self._row_reach).max(axis=2)])

    def boxes(self, reach: np.ndarray) -> np.ndarray:
        """Inclusive (x0, y0, x1, y1) from reaches [n, 4] to the left, right, top and bottom."""
        left, right, top, bottom = reach.astype(np.int64).T
        height, width = self.size
        boxes = np.stack([width - left, height - top, right - 1, bottom - 1], axis=1)
        return np.where((right > 0)[:, None], boxes, 0)

    def assemble(
        self, box: Box, solid: np.ndarray, mixed: np.ndarray, pixels: np.ndarray
    ) -> np.ndarray:
        """The pixels in `box`, from which tiles are `solid` and the `pixels` of those `mixed`."""
        x0, y0, x1, y1 = box
        rows, columns, (height, width) = self.rows, self.columns, self.tile_shape
        tile_rows, tile_columns = rows.tile[y0 : y1 + 1], columns.tile[x0 : x1 + 1]
        top, bottom, left, right = tile_rows[0], tile_rows[-1], tile_columns[0], tile_columns[-1]
        # Laid out by columns, which is the order that RLE reads.
        solid = solid[top : bottom + 1, left : right + 1].T
        canvas = solid.repeat(height, axis=1).repeat(width, axis=0)
        row, column = np.divmod(mixed, len(columns))
        shown = (top <= row) & (row <= bottom) & (left <= column) & (column <= right)
        by_tile = canvas.reshape(len(solid), width, -1, height)
        by_tile[column[shown] - left, :, row[shown] - top] = pixels[shown].transpose(0, 2, 1)
        canvas = canvas[(tile_columns - left) * width + columns.slot[x0 : x1 + 1]]
        return canvas.take((tile_rows - top) * height + rows.slot[y0 : y1 + 1], axis=1).T

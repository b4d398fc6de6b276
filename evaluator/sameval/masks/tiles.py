"""The resize from logits to pixels, cut into tiles so that most of it can be skipped.

Meta resizes logits from 256 to 1024, crops, and resizes to the image. That is one linear map per
axis, in which a pixel is a weighted mean of at most three neighbouring logits. A tile is the pixels
whose first logit lies in one 4x4 block, so it depends on a 6x6 patch and stays within that
patch's range. Only tiles along a mask's outline need resizing, whatever the image's size.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sameval.masks.rle import Box, Size
from sameval_models.exported import IMAGE_SIDE, LOGIT_SIDE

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
    def of(cls, length: int, resized: int) -> Self:
        middle, outer_weights = bilinear(resized, length)
        taps, inner_weights = (part[middle] for part in bilinear(LOGIT_SIDE, IMAGE_SIDE))
        tile = taps[:, 0, 0] // STRIDE
        slot = np.arange(length) - np.searchsorted(tile, tile)
        weights = np.zeros((taps.max() // STRIDE + 1, slot.max() + 1, PATCH), np.float32)
        tiles, slots = tile[:, None, None], slot[:, None, None]
        products = outer_weights[:, :, None] * inner_weights
        np.add.at(weights, (tiles, slots, taps - STRIDE * tiles), products)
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


def bilinear(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights, both [target, 2], of PyTorch's resize without antialiasing."""
    scale = np.float32(source) / np.float32(target)
    position = np.maximum(scale * (np.arange(target) + 0.5) - 0.5, 0).astype(np.float32)
    first = np.minimum(position.astype(np.int64), source - 1)
    share = position - first
    return np.stack([first, np.minimum(first + 1, source - 1)], 1), np.stack([1 - share, share], 1)


class Tiling:
    """The tiles of an image of `size`, which the encoder saw at `resized`."""

    def __init__(self, size: Size, resized: Size) -> None:
        self.size = size
        self.rows, self.columns = Axis.of(size[0], resized[0]), Axis.of(size[1], resized[1])
        self.shape = len(self.rows), len(self.columns)
        self.tile_shape = self.rows.weights.shape[1], self.columns.weights.shape[1]

    def tables(self) -> dict[str, np.ndarray]:
        """The inputs that the graphs of `reductions` share. Tiles run row by row."""
        rows, columns = self.rows, self.columns
        row, column = np.indices(self.shape).reshape(2, -1)
        area = rows.sizes()[row] * columns.sizes()[column]
        reach = np.concatenate([columns.reach().max(2)[column], rows.reach().max(2)[row]], axis=1)
        width = STRIDE * len(columns)
        return {
            "area": area.astype(np.float32),
            "reach": reach.T * (area > 0),
            "row": row,
            "column": column,
            "patch": rows.logits()[row, :, None] * width + columns.logits()[column, None, :],
            "row_weights": rows.weights,
            "column_weights": columns.weights.transpose(0, 2, 1),
            "row_reach": rows.reach(),
            "column_reach": columns.reach(),
        }

    def boxes(self, reach: np.ndarray) -> np.ndarray:
        """Inclusive (x0, y0, x1, y1) from reaches [n, 4] to the left, right, top and bottom."""
        left, right, top, bottom = reach.astype(np.int64).T
        height, width = self.size
        boxes = np.stack([width - left, height - top, right - 1, bottom - 1], axis=1)
        return boxes * (right > 0)[:, None]

    def assemble(
        self, box: Box, solid: np.ndarray, mixed: np.ndarray, pixels: np.ndarray
    ) -> np.ndarray:
        """The pixels in `box`, from which tiles are `solid` and the `pixels` of those `mixed`."""
        x0, y0, x1, y1 = box
        rows, columns, (height, width) = self.rows, self.columns, self.tile_shape
        tile_rows, tile_columns = rows.tile[y0 : y1 + 1], columns.tile[x0 : x1 + 1]
        top, bottom, left, right = tile_rows[0], tile_rows[-1], tile_columns[0], tile_columns[-1]
        # Laid out by columns, which is the order that RLE reads.
        solid = solid.reshape(self.shape)[top : bottom + 1, left : right + 1].T
        canvas = solid.repeat(height, axis=1).repeat(width, axis=0)
        row, column = np.divmod(mixed, len(columns))
        shown = (top <= row) & (row <= bottom) & (left <= column) & (column <= right)
        by_tile = canvas.reshape(len(solid), width, -1, height)
        by_tile[column[shown] - left, :, row[shown] - top] = pixels[shown].transpose(0, 2, 1)
        canvas = canvas[(tile_columns - left) * width + columns.slot[x0 : x1 + 1]]
        return canvas.take((tile_rows - top) * height + rows.slot[y0 : y1 + 1], axis=1).T

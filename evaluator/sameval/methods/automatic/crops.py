"""Where the generator looks: crops of the image, and a grid of points in each."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from sameval.core.geometry import Box, Size
from sameval.core.settings import Settings

EDGE_MARGIN = 20


def layer_points(settings: Settings, layer: int) -> np.ndarray:
    """[n, 2] prompts for each crop of a layer, as (x, y) in the unit square."""
    if settings.point_grids:
        return np.array(settings.point_grids[layer])
    return point_grid(settings.points_in_layer(layer))


def point_grid(per_side: int) -> np.ndarray:
    """[per_side ** 2, 2] centres of cells in the unit square, as (x, y), row by row."""
    steps = np.linspace(0.5 / per_side, 1 - 0.5 / per_side, per_side)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def crop_boxes(size: Size, layers: int, overlap_ratio: float) -> Iterator[tuple[int, Box]]:
    """Each crop with its layer: the whole image, then column by column."""
    height, width = size
    for layer in range(layers + 1):
        count = 2**layer
        overlap = int(overlap_ratio * min(size) * (2 / count))
        columns, rows = _spans(width, count, overlap), _spans(height, count, overlap)
        for (x0, x1), (y0, y1) in itertools.product(columns, rows):
            yield layer, (x0, y0, x1, y1)


def _spans(length: int, count: int, overlap: int) -> list[tuple[int, int]]:
    span = math.ceil((overlap * (count - 1) + length) / count)
    starts = [(span - overlap) * index for index in range(count)]
    return [(start, min(start + span, length)) for start in starts if 0 <= start < length]


def cut_by_crop(boxes: np.ndarray, crop: Box, size: Size) -> np.ndarray:
    """Which boxes, in the crop's frame, end near an edge of the crop but not of the image."""
    placed = boxes + np.tile(crop[:2], 2)
    near_crop = np.abs(placed - crop) <= EDGE_MARGIN
    near_image = np.abs(placed - (0, 0, size[1], size[0])) <= EDGE_MARGIN
    return (near_crop & ~near_image).any(axis=1)

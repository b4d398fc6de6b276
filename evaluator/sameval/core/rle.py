"""COCO run-length encoding: runs down each column in turn, starting with background."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pycocotools import mask as coco

from sameval.core.geometry import Box, Size


@dataclass(frozen=True, eq=False)
class Rle:
    """A binary mask, as the column-major indices at which its runs start and stop."""

    size: Size
    edges: np.ndarray
    """Ascending: start, stop, start, stop..."""

    @classmethod
    def from_pixels(
        cls, window: np.ndarray, size: Size | None = None, x: int = 0, y: int = 0
    ) -> Self:
        """Encode a whole mask, or the `window` at (x, y) of one that is empty elsewhere."""
        rows, columns = window.shape
        size = size or (rows, columns)
        padded = np.zeros((columns, rows + 1), bool)
        padded[:, :rows] = window.T
        flat = padded.ravel()
        changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
        column, row = np.divmod(np.concatenate([np.flatnonzero(flat[:1]), changes]), rows + 1)
        edges = (column + x) * size[0] + row + y
        # A run that reaches the foot of a column goes on at the top of the next.
        joins = np.flatnonzero(edges[1:] == edges[:-1])
        return cls(size, np.delete(edges, np.concatenate([joins, joins + 1])))

    @classmethod
    def from_coco(cls, contents: Sequence[Any]) -> list[Self]:
        """Parse each `{"size": [height, width], "counts": ...}`. ValueError if one is malformed.

        pycocotools is not used here: on malformed counts it hangs, crashes or makes up a mask.
        """
        checked = [_size_and_counts(content) for content in contents]
        parsed = _parse_counts([counts for _, counts in checked if isinstance(counts, str)])
        masks = []
        for (height, width), given in checked:
            counts = next(parsed) if isinstance(given, str) else np.array(given, np.int64)
            edges = counts.cumsum()
            if counts.min() < 0 or edges[-1] != height * width:
                raise ValueError(f"the runs of a mask do not fill {width}x{height} pixels")
            masks.append(cls((height, width), edges[: len(edges) // 2 * 2]))
        return masks

    @classmethod
    def empty(cls, size: Size) -> Self:
        return cls(size, np.zeros(0, np.int64))

    @classmethod
    def union(cls, masks: Sequence[Rle], size: Size) -> Self:
        edges = np.concatenate([np.zeros(0, np.int64), *(mask.edges for mask in masks)])
        places, which = np.unique(edges, return_inverse=True)
        steps = np.bincount(which, np.resize([1, -1], len(edges)), len(places))
        return cls(size, places[np.diff(steps.cumsum() > 0, prepend=False)])

    def to_uncompressed(self) -> dict[str, Any]:
        counts = np.diff(self.edges, prepend=0, append=self.size[0] * self.size[1]).tolist()
        return {"size": list(self.size), "counts": counts if counts[-1] else counts[:-1]}

    def to_coco(self) -> dict[str, Any]:
        plain = self.to_uncompressed()
        return {**plain, "counts": coco.frPyObjects(plain, *self.size)["counts"].decode()}

    def to_pixels(self, first: int = 0, stop: int | None = None) -> np.ndarray:
        """bool [height, width], or only those columns, which must hold the whole mask."""
        height, width = self.size[0], (self.size[1] if stop is None else stop) - first
        counts = np.diff(self.edges - first * height, prepend=0, append=height * width)
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T

    @cached_property
    def area(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum())

    @cached_property
    def box(self) -> Box:
        """Inclusive pixel indices, and all 0 for an empty mask, as Meta has them."""
        if not len(self.edges):
            return 0, 0, 0, 0
        height = self.size[0]
        x0, y0 = np.divmod(self.edges[::2], height)
        x1, y1 = np.divmod(self.edges[1::2] - 1, height)
        top, bottom = (0, height - 1) if (x0 != x1).any() else (int(y0.min()), int(y1.max()))
        return int(x0[0]), top, int(x1[-1]), bottom

    def area_before(self, indices: np.ndarray) -> np.ndarray:
        """How many of the mask's pixels lie before each column-major index."""
        edges = np.concatenate([[0], self.edges])
        inside = np.arange(len(edges)) % 2
        covered = np.concatenate([[0], (np.diff(edges) * inside[:-1]).cumsum()])
        run = np.searchsorted(self.edges, indices, side="right")
        return covered[run] + (indices - edges[run]) * inside[run]

    def overlaps(self, others: Sequence[Rle]) -> np.ndarray:
        """The pixels that this mask shares with each of the others."""
        before = self.area_before(np.concatenate([self.edges[:0], *(m.edges for m in others)]))
        totals = np.concatenate([[0], (before[1::2] - before[::2]).cumsum()])
        return np.diff(totals[np.cumsum([0, *(len(m.edges) // 2 for m in others)])])


def _size_and_counts(content: Any) -> tuple[Size, str | list[int]]:
    match content:
        case {"size": [int(height), int(width)], "counts": str() | list() as counts} if (
            min(height, width, len(counts)) > 0
        ):
            if isinstance(counts, str) or all(type(n) is int and abs(n) < 2**32 for n in counts):
                return (height, width), counts
    raise ValueError("a segmentation is not COCO RLE")


def _parse_counts(texts: list[str]) -> Iterator[np.ndarray]:
    """Each count is 5-bit groups, lowest first, and from the fourth on a change from two back.

    The texts are parsed as one, since most are too short to be worth a numpy call each.
    """
    codes = np.frombuffer("".join(texts).encode(), np.uint8) - np.uint8(48)
    ends = np.cumsum([len(text) for text in texts])
    if codes.max() > 63 or codes[ends - 1].max() > 31:
        raise ValueError("the counts of a mask are not COCO RLE")
    last = (codes < 32).nonzero()[0]
    numbers = ((codes[last] ^ 16).astype(np.int64)) - 16  # The last group holds the sign.
    longer = (codes[last - 1] > 31).nonzero()[0]
    for back in range(1, 8):
        if not len(longer):
            break
        numbers[longer] = numbers[longer] * 32 + (codes[last[longer] - back] & 31)
        longer = longer[codes[last[longer] - back - 1] > 31]
    else:
        raise ValueError("a count of a mask is too large")
    for start, stop in itertools.pairwise([0, *np.searchsorted(last, ends).tolist()]):
        counts = numbers[start:stop]
        counts[1::2] = counts[1::2].cumsum()
        counts[2::2] = counts[2::2].cumsum()
        yield counts

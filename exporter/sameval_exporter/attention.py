"""The encoder's attention, in which SAM adds `q.Rh[key's row] + q.Rw[key's column]` to each score.

No form of it builds that bias whole, and both make two more exact rewrites:

- No key or value bias. The key's cancels in the softmax, and the value's moves into the output
  projection.
- No work on padding. Without those biases a padding token's key and value are zero, so the 4,096
  real tokens are projected first and laid out in windows afterwards.
"""

import numpy as np

from sameval_exporter.checkpoint import Checkpoint
from sameval_exporter.layout import TOKENS
from sameval_models.exported import GRID
from sameval_models.graph import Graph, Tensor

TILE = 256
"""Queries whose scores, 4 MB a head, stay in a CPU's cache."""


def linear(x: Tensor, *weight_and_bias: np.ndarray) -> Tensor:
    return x.graph.Gemm(x, *map(x.graph.narrow, weight_and_bias), transB=1)


def with_zero_token(x: Tensor) -> Tensor:
    """Append a row of zeros, so that index TOKENS gathers padding."""
    return x.graph.Pad(x, [0, 0, 1, 0])


class Attention:
    """Attention within windows of a given span. With `tiled`, global attention suits a CPU."""

    def __init__(self, g: Graph, width: int, head_size: int, tiled: bool) -> None:
        self.g, self.size, self.heads, self.tiled = g, head_size, width // head_size, tiled
        self._one_hots: dict[int, Tensor] = {}

    def __call__(self, x: Tensor, attention: Checkpoint, span: int) -> Tensor:
        g, heads, size = self.g, self.heads, self.size
        q_weight, k_weight, v_weight = np.split(attention["qkv.weight"], 3)
        q_bias, _, v_bias = np.split(attention["qkv.bias"], 3)
        tiled = self.tiled and span == GRID
        columns = span if tiled else self._extra(span) - span

        q = linear(x, q_weight * size**-0.5, q_bias * size**-0.5).reshape(GRID, GRID, heads, size)
        by_row = self._relative(attention["rel_pos_h"], span)[:, :, :span]
        by_column = self._relative(attention["rel_pos_w"], span)[:, :, :columns]
        row_bias = (q.reshape(GRID, -1, size) @ g.narrow(by_row)).reshape(GRID, GRID, heads, span)
        column_bias = q @ g.narrow(by_column)
        if span < GRID:
            x = with_zero_token(x)
        parts = q, row_bias, column_bias, linear(x, k_weight), linear(x, v_weight)

        mixed = self._in_tiles(*parts) if tiled else self._fused(*parts, span)
        output = attention / "proj"
        return linear(mixed, output.weight, output.bias + output.weight @ v_bias.astype(float))

    def _fused(
        self, q: Tensor, row_bias: Tensor, column_bias: Tensor, k: Tensor, v: Tensor, span: int
    ) -> Tensor:
        """For the flash kernel, which takes no bias: with the two biases appended to the query,
        and the one-hot row and column to the key, the dot product holds them."""
        g, heads, size = self.g, self.heads, self.size
        windows, extra = _windows(span), self._extra(span)
        q = g.Concat(q, row_bias, column_bias, axis=3).reshape(TOKENS, -1)
        if span < GRID:
            q, k, v = q.take(windows % TOKENS), k.take(windows), v.take(windows)
        k = g.Concat(k.reshape(-1, span**2, heads, size), self._one_hot(span), axis=3)
        if g.half:  # CUDA's flash kernel wants values as wide as queries.
            v = g.Pad(v.reshape(-1, span**2, heads, size), [0] * 7 + [extra])

        q, k, v = (part.reshape(len(windows), span**2, -1) for part in (q, k, v))
        mixed = g.MultiHeadAttention(q, k, v, num_heads=heads, scale=1.0)
        if g.half:
            mixed = g.Slice(mixed.reshape(-1, heads, size + extra), [0], [size], [2])
        mixed = mixed.reshape(-1, heads * size)
        return mixed.take(np.argsort(windows, axis=None)[:TOKENS]) if span < GRID else mixed

    def _in_tiles(
        self, q: Tensor, row_bias: Tensor, column_bias: Tensor, k: Tensor, v: Tensor
    ) -> Tensor:
        """Over the whole grid the one-hots double the products' cost. A CPU does better to add
        the bias, to one tile of scores at a time."""

        def by_head(x: Tensor) -> Tensor:
            return x.reshape(TOKENS, self.heads, -1).transpose(1, 0, 2)

        def one_head(k: Tensor, v: Tensor, *queries: Tensor) -> Tensor:
            def one_tile(q: Tensor, row_bias: Tensor, column_bias: Tensor) -> Tensor:
                g = q.graph
                bias = row_bias.reshape(TILE, GRID, 1) + column_bias.reshape(TILE, 1, GRID)
                return g.Softmax(g.Gemm(q, k, bias.reshape(TILE, TOKENS))) @ v

            k = k.transpose(1, 0)
            return k.graph.map(one_tile, *(x.reshape(TOKENS // TILE, TILE, -1) for x in queries))

        mixed = self.g.map(one_head, *map(by_head, (k, v, q, row_bias, column_bias)))
        return mixed.reshape(self.heads, TOKENS, -1).transpose(1, 0, 2).reshape(TOKENS, -1)

    def _extra(self, span: int) -> int:
        """Channels appended to a head: two spans, padded so that its size divides by 8."""
        return 2 * span + -(self.size + 2 * span) % 8

    def _relative(self, table: np.ndarray, span: int) -> np.ndarray:
        """[query's position, head size, key's position], the last padded with zeros."""
        offsets = (np.arange(GRID) % span)[:, None] - np.arange(span) + span - 1
        unscaled = table[offsets].transpose(0, 2, 1) * self.size**0.5
        return np.pad(unscaled, [(0, 0), (0, 0), (0, 8)])

    def _one_hot(self, span: int) -> Tensor:
        """[windows, tokens, heads, extra]: each key's row and column in its window."""
        if span not in self._one_hots:
            row, column = np.divmod(np.arange(span**2), span)
            eye = np.eye(self._extra(span))
            code = self.g.narrow((eye[row] + eye[span + column])[:, None])
            shape = [len(_windows(span)), span**2, self.heads, len(eye)]
            self._one_hots[span] = self.g.Expand(code, shape)
        return self._one_hots[span]


def _windows(span: int) -> np.ndarray:
    """[windows, span * span] indices of tokens, TOKENS where a window overhangs the grid."""
    grid = np.pad(np.arange(TOKENS).reshape(GRID, GRID), (0, -GRID % span), constant_values=TOKENS)
    across = len(grid) // span
    return grid.reshape(across, span, across, span).swapaxes(1, 2).reshape(-1, span**2)

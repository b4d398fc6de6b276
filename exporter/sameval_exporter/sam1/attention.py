"""The ViT's attention, in which SAM adds `q.Rh[key's row] + q.Rw[key's column]` to each score.

No form of it builds that bias whole.
"""

import numpy as np

from sameval_exporter.layers import Affine, Layers, Windows, attention_layers
from sameval_exporter.weights import TOKENS, Weights
from sameval_models.exported import GRID
from sameval_models.graph import Tensor

TILE = 256
"""Queries whose scores, 4 MB a head, stay in a CPU's cache."""


class Attention:
    """The first half of each block, within windows of a given span."""

    def __init__(self, layers: Layers, width: int, head_size: int) -> None:
        self.layers, self.g = layers, layers.g
        self.size, self.heads = head_size, width // head_size
        self._one_hots: dict[int, Tensor] = {}

    def __call__(self, x: Tensor, block: Weights, span: int) -> Tensor:
        g, heads, size, attention = self.g, self.heads, self.size, block / "attn"
        *inputs, output = attention_layers(attention, size)
        norm = Affine.of(block / "norm1")
        q, k, v = self.layers.linear(x, f"{block.prefix}qkv", *inputs, norm=norm)

        tiled = self.layers.layout == "cpu" and span == GRID
        columns = span if tiled else self._extra(span) - span
        q = q.reshape(GRID, GRID, heads, size)
        by_row = self._relative(attention["rel_pos_h"], span)[:, :, :span]
        by_column = self._relative(attention["rel_pos_w"], span)[:, :, :columns]
        row_bias = (q.reshape(GRID, -1, size) @ g.narrow(by_row)).reshape(GRID, GRID, heads, span)
        parts = q, row_bias, q @ g.narrow(by_column), k, v

        mixed = self._in_tiles(*parts) if tiled else self._fused(*parts, span)
        return self.layers.linear(mixed, f"{block.prefix}proj", output)[0]

    def _fused(
        self, q: Tensor, row_bias: Tensor, column_bias: Tensor, k: Tensor, v: Tensor, span: int
    ) -> Tensor:
        """For kernels that take no bias: with the two biases appended to the query, and the
        one-hot row and column to the key, the dot product holds them."""
        g, heads, size = self.g, self.heads, self.size
        windows, extra = Windows(GRID, span), self._extra(span)
        q = g.Concat(q, row_bias, column_bias, axis=3).reshape(TOKENS, -1)
        q = windows.split(q, zeros=False)
        k, v = (windows.split(x, zeros=True).reshape(0, 0, heads, size) for x in (k, v))
        k = g.Concat(k, self._one_hot(windows), axis=3)
        # CUDA's flash kernel (fp16) needs values as wide as queries. So does the kernel for long
        # sequences in fp32, which otherwise gives a wrong result and no error.
        padded = self.layers.layout == "cuda" and (g.half or span == GRID)
        if padded:
            v = g.Pad(v, [0] * 7 + [extra])
        k, v = k.reshape(0, 0, -1), v.reshape(0, 0, -1)
        mixed = self.layers.attend(q, k, v, heads, windows.count * span**4)
        if padded:
            mixed = mixed.reshape(-1, heads, size + extra).slice(2, 0, size)
        return windows.join(mixed)

    def _in_tiles(
        self, q: Tensor, row_bias: Tensor, column_bias: Tensor, k: Tensor, v: Tensor
    ) -> Tensor:
        """Over the whole grid the one-hots double the products' cost. A CPU does better to add
        the bias, to one tile of scores at a time."""
        g = self.g

        def by_head(x: Tensor) -> Tensor:
            return x.reshape(TOKENS, self.heads, -1).transpose(1, 0, 2)

        def one_head(k: Tensor, v: Tensor, *queries: Tensor) -> Tensor:
            def one_tile(q: Tensor, row_bias: Tensor, column_bias: Tensor) -> Tensor:
                bias = row_bias.reshape(TILE, GRID, 1) + column_bias.reshape(TILE, 1, GRID)
                return g.Softmax(g.Gemm(q, k, bias.reshape(TILE, TOKENS))) @ v

            k = k.transpose(1, 0)
            count = TOKENS // TILE
            return g.map(one_tile, count, *(x.reshape(count, TILE, -1) for x in queries))

        mixed = g.map(one_head, self.heads, *map(by_head, (k, v, q, row_bias, column_bias)))
        return mixed.reshape(self.heads, TOKENS, -1).transpose(1, 0, 2).reshape(TOKENS, -1)

    def _extra(self, span: int) -> int:
        """Channels appended to a head: two spans, padded so that its size divides by 8."""
        return 2 * span + -(self.size + 2 * span) % 8

    def _relative(self, table: np.ndarray, span: int) -> np.ndarray:
        """[query's position, head size, key's position], the last padded with zeros."""
        offsets = (np.arange(GRID) % span)[:, None] - np.arange(span) + span - 1
        unscaled = table[offsets].transpose(0, 2, 1) * self.size**0.5
        return np.pad(unscaled, [(0, 0), (0, 0), (0, 8)])

    def _one_hot(self, windows: Windows) -> Tensor:
        """[windows, tokens, heads, extra]: each key's row and column in its window."""
        span = windows.span
        if span not in self._one_hots:
            row, column = np.divmod(np.arange(span**2), span)
            eye = np.eye(self._extra(span))
            code = self.g.narrow((eye[row] + eye[span + column])[:, None])
            shape = [windows.count, span**2, self.heads, len(eye)]
            self._one_hots[span] = self.g.Expand(code, shape)
        return self._one_hots[span]

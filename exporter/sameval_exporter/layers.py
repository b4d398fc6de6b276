"""The layers that both encoders are made of, each in the form that suits a kind of device."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sameval_exporter.weights import Weights
from sameval_models.exported import Layout
from sameval_models.graph import Graph, Tensor

PIXEL_MEAN = np.array([123.675, 116.28, 103.53])
PIXEL_STD = np.array([58.395, 57.12, 57.375])
EPSILON = 1e-6

_MOST_VALUES: dict[Layout, float] = {"cpu": 3 * 2**20, "cuda": math.inf, "webgpu": 2**24}
"""In one piece of a large tensor: what stays in a CPU's cache, or fits any adapter's buffers."""


class Affine(NamedTuple):
    """A linear layer of [outputs, inputs], or a norm."""

    weight: np.ndarray
    bias: np.ndarray | None = None

    @classmethod
    def of(cls, layer: Weights) -> Affine:
        return cls(layer.weight, layer.bias)


class Layers:
    """Writes layers into `g`, on tokens that are kept as one [tokens, width] matrix.

    In fp16 only matrix products and attention are narrow: the residual stream and the norms can
    overflow.
    """

    def __init__(self, g: Graph, layout: Layout) -> None:
        self.g, self.layout = g, layout

    def norm(self, x: Tensor, norm: Affine) -> Tensor:
        return self.g.LayerNormalization(x, norm.weight, norm.bias, epsilon=EPSILON)

    def linear(
        self, x: Tensor, site: str, *layers: Affine, norm: Affine | None = None
    ) -> list[Tensor]:
        """Apply each of the `layers` to `x`, after `norm` if given. `site` names that input."""
        g = self.g
        if norm:
            x = g.narrow(self.norm(x, norm))
        # As constants of a loop's body, weights would stay in memory beside their packed copies.
        return [
            g.Gemm(x, *(g.narrow(g.tensor(part)) for part in layer if part is not None), transB=1)
            for layer in layers
        ]

    def add_mlp(self, x: Tensor, tokens: int, block: Weights) -> Tensor:
        """The second half of a transformer block."""
        g, norm = self.g, Affine.of(block / "norm2")
        first, second = Affine.of(block / "mlp.lin1"), Affine.of(block / "mlp.lin2")

        def piece(x: Tensor) -> Tensor:
            (hidden,) = self.linear(x, f"{block.prefix}lin1", first, norm=norm)
            (change,) = self.linear(g.Gelu(hidden), f"{block.prefix}lin2", second)
            return x + g.widen(change)

        width, count = len(norm.weight), 1
        while tokens * len(first.weight) / count > _MOST_VALUES[self.layout]:
            count *= 2
        if count == 1:
            return piece(x)
        return self._stack(piece, count, x.reshape(count, -1, width)).reshape(-1, width)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, heads: int, scores: int) -> Tensor:
        """Attention within windows, of [windows, tokens, heads * size]. `q` is already scaled.

        `scores` is how many of them one head has in all its windows.
        """
        g = self.g
        if self.layout != "webgpu":
            return g.MultiHeadAttention(q, k, v, num_heads=heads, scale=1.0)

        # WebGPU's kernel for that operator is wrong, with no error, at several of SAM's sizes.
        def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            return g.Softmax(q @ k) @ v

        q, v = (x.reshape(0, 0, heads, -1).transpose(2, 0, 1, 3) for x in (q, v))
        k = k.reshape(0, 0, heads, -1).transpose(2, 0, 3, 1)
        fits = heads * scores <= _MOST_VALUES[self.layout]
        mixed = plain(q, k, v) if fits else self._stack(plain, heads, q, k, v)
        return mixed.transpose(1, 2, 0, 3).reshape(0, 0, -1)

    def _stack(self, body: Callable[..., Tensor], count: int, *sequences: Tensor) -> Tensor:
        """`Graph.map`, but unrolled for WebGPU, where a loop would run on the host."""
        g = self.g
        if self.layout != "webgpu":
            return g.map(body, count, *sequences)
        items = [[x.take(np.int32(index)) for x in sequences] for index in range(count)]
        return g.Concat(*(g.Unsqueeze(body(*item), [0]) for item in items), axis=0)


class Windows:
    """Square windows of a `span` over a grid of tokens, which the last ones may overhang.

    Meta pads the grid with zeros before projecting it. Without the key's and the value's bias
    (see `attention_layers`) a padding token's key and value are zero, so only real tokens are
    projected, and padding is gathered from one row of zeros afterwards.
    """

    def __init__(self, side: int, span: int) -> None:
        self.tokens, self.span, self._whole = side * side, span, span == side
        grid = np.arange(self.tokens, dtype=np.int32).reshape(side, side)
        grid = np.pad(grid, (0, -side % span), constant_values=self.tokens)
        across = len(grid) // span
        self._indices = grid.reshape(across, span, across, span).swapaxes(1, 2).reshape(-1, span**2)
        self.count = across**2

    def split(self, x: Tensor, zeros: bool) -> Tensor:
        """[tokens, n] -> [windows, span * span, n]. Without `zeros`, padding holds anything."""
        if self._whole:
            return x.reshape(1, self.tokens, -1)
        if zeros and self._indices.size > self.tokens:
            return with_zero_token(x).take(self._indices)
        return x.take(self._indices % self.tokens)

    def join(self, x: Tensor) -> Tensor:
        """The inverse of `split`."""
        x = x.reshape(self._indices.size, -1)
        order = np.argsort(self._indices, axis=None)[: self.tokens]
        return x if self._whole else x.take(order.astype(np.int32))


def with_zero_token(x: Tensor) -> Tensor:
    return x.graph.Pad(x, [0, 0, 1, 0])


def attention_layers(attention: Weights, head_size: int) -> tuple[Affine, Affine, Affine, Affine]:
    """The scaled query, the key, the value and the output.

    The key's bias cancels in the softmax, and the value's moves into the output.
    """
    q_weight, k_weight, v_weight = np.split(attention["qkv.weight"], 3)
    q_bias, _, v_bias = np.split(attention["qkv.bias"], 3)
    output, scale = attention["proj.weight"], head_size**-0.5
    return (
        Affine(q_weight * scale, q_bias * scale),
        Affine(k_weight),
        Affine(v_weight),
        Affine(output, attention["proj.bias"] + output @ v_bias.astype(float)),
    )

"""The decoder's view of the image, which is never built for a single prompt.

SAM gives each prompt its own 4096x256 copy of the image and projects it seven times. But a
prompt has 7 tokens and 8 heads, so image-to-token attention adds a term of rank 56, and a layer
norm only centres and rescales each token. Every prompt's image is therefore

    X = scale * (shared + factors^T @ rows) + bias

where `shared` [4096, 256] is the same for all prompts, `scale` is one number a token, `factors`
is [rank, 4096], `rows` is [rank, 256] and `bias` is a constant. Attention and norms are computed
from these parts, exactly.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sameval_exporter.checkpoint import Checkpoint
from sameval_exporter.layout import CHANNELS, TOKENS
from sameval_models.graph import Graph, Shape, Tensor

HEADS = 8
HEAD_SIZE = 16
PROMPT_TOKENS = 7
EPSILON = 1e-5  # Meta's. The hub's config says 1e-6.


@dataclass(frozen=True)
class Update:
    """What attention has added to the image so far: `factors^T @ rows`.

    `rows` is `values @ basis`, head by head. That keeps its product with `shared` cheap.
    """

    scale: Tensor  # [prompts, 1, 4096]
    factors: Tensor  # [prompts, rank, 4096]
    values: Tensor  # [prompts, heads so far, 7, 17]
    basis: np.ndarray  # [heads so far, 17, 256]

    @property
    def rank(self) -> int:
        return len(self.basis) * PROMPT_TOKENS

    def rows(self, weight: np.ndarray) -> Tensor:
        """[prompts, rank, outputs]: `rows` through a linear layer of [outputs, 256]."""
        return _times_table(self.values, self.basis @ weight.T, self.basis.shape[:2], PROMPT_TOKENS)


@dataclass(frozen=True)
class ImageState:
    shared: Tensor
    """Lives in the context graph, so all that follows from it alone runs once an image."""
    bias: np.ndarray
    position: np.ndarray
    update: Update | None = None
    _names: Iterator[int] = field(default_factory=itertools.count)

    def share(self, g: Graph, table: Tensor, shape: Shape) -> Tensor:
        """Hand a result of the context graph to `g`."""
        name = f"table_{next(self._names)}"
        table.graph.output(name, table, shape)
        return g.input(name, shape)

    def scores(self, probes: Tensor, count: int, projection: Checkpoint) -> Tensor:
        """Dot products of `probes` with the projection of `X + position`.

        probes: [prompts, 8, count, 16] -> [prompts, 8 * count, 4096]
        """
        g, weight, update = probes.graph, projection.weight.astype(float), self.update
        shape = (HEADS, HEAD_SIZE, TOKENS)
        fixed = ((self.position + self.bias) @ weight.T + projection.bias).T.reshape(shape)
        shared = (weight @ self.shared.transpose(1, 0)).reshape(*shape)
        if update is None:
            return _times_table(probes, self.share(g, shared + fixed, shape), shape[:2], count)
        rows = update.rows(weight).reshape(0, 0, HEADS, HEAD_SIZE).transpose(0, 2, 3, 1)
        scores = (probes @ rows).reshape(0, -1, update.rank) @ update.factors
        scores = scores + _times_table(probes, self.share(g, shared, shape), shape[:2], count)
        return scores * update.scale + _times_table(probes, fixed, shape[:2], count)

    def average(self, weights: Tensor, count: int, projection: Checkpoint) -> Tensor:
        """The projection of X, averaged over the image by `weights` that sum to 1.

        weights: [prompts, 8 * count, 4096] -> [prompts, 8, count, 16]
        """
        g, weight, update = weights.graph, projection.weight.astype(float), self.update
        shared = (self.shared @ weight.T).reshape(TOKENS, HEADS, HEAD_SIZE).transpose(1, 0, 2)
        table = self.share(g, shared, (HEADS, TOKENS, HEAD_SIZE))
        if update:
            weights = weights * update.scale
        mean = _times_table(weights.reshape(0, HEADS, count, TOKENS), table, (HEADS, TOKENS), count)
        mean = mean.reshape(0, HEADS, count, HEAD_SIZE)
        if update:
            rows = update.rows(weight).reshape(0, 0, HEADS, HEAD_SIZE).transpose(0, 2, 1, 3)
            mix = g.FusedMatMul(weights, update.factors, transB=1)
            mean = mean + mix.reshape(0, HEADS, count, update.rank) @ rows
        return mean + (weight @ self.bias + projection.bias).reshape(HEADS, 1, HEAD_SIZE)

    def add_and_norm(
        self, weights: Tensor, values: Tensor, output: Checkpoint, norm: Checkpoint
    ) -> Self:
        """`norm(X + output(weights^T @ values))`, again in parts.

        weights: [prompts, 56, 4096], values: [prompts, 8, 7, 16]
        """
        g, old = weights.graph, self.update
        # Each head's weights sum to 1, so a 17th value of 1 carries an eighth of the biases.
        values = g.Pad(values, [0] * 7 + [1], 1.0)
        biases = np.broadcast_to((self.bias + output.bias) / HEADS, (HEADS, 1, CHANNELS))
        basis = output.weight.T.reshape(HEADS, HEAD_SIZE, CHANNELS).astype(float)
        basis = np.concatenate([basis, biases], axis=1)
        if old:
            weights = g.Concat(old.factors, weights / old.scale, axis=1)
            values = g.Concat(old.values, values, axis=1)
            basis = np.concatenate([old.basis, basis])

        centre = np.eye(CHANNELS) - 1 / CHANNELS
        shared, basis = self.shared @ centre, basis @ centre
        variance = self._square_length(shared, weights, values, basis) / float(CHANNELS)
        if old:
            scale = old.scale / g.Sqrt(variance * old.scale * old.scale + EPSILON)
        else:
            scale = g.Reciprocal(g.Sqrt(variance + EPSILON))
        update = Update(scale, weights, values, basis * norm.weight)
        return replace(self, shared=shared * norm.weight, bias=norm.bias, update=update)

    def _square_length(
        self, shared: Tensor, factors: Tensor, values: Tensor, basis: np.ndarray
    ) -> Tensor:
        """[prompts, 1, 4096]: |S + F^T M|^2 = |S|^2 + sum of F * (2 M S^T + M M^T F).

        It is a difference of large terms, which is why the decoder has no fp16 form.
        """
        g, sizes = factors.graph, basis.shape[:2]
        rows = _times_table(values, basis, sizes, PROMPT_TOKENS)
        table = (2 * basis.reshape(-1, CHANNELS) @ shared.transpose(1, 0)).reshape(*sizes, TOKENS)
        cross = _times_table(values, self.share(g, table, (*sizes, TOKENS)), sizes, PROMPT_TOKENS)
        terms = factors * (cross + g.FusedMatMul(rows, rows, transB=1) @ factors)
        own = self.share(g, (shared * shared).sum(1), [TOKENS])
        return g.Relu(np.ones((1, len(basis) * PROMPT_TOKENS)) @ terms + own)


def _times_table(
    x: Tensor, table: Tensor | np.ndarray, sizes: tuple[int, ...], count: int
) -> Tensor:
    """[prompts, heads, count, inner] @ [heads, inner, n] -> [prompts, heads * count, n].

    `sizes` is (heads, inner). Prompts are stacked within each head, so that a batch reads the
    table once.
    """
    g, (heads, inner) = x.graph, sizes
    product = x.transpose(1, 0, 2, 3).reshape(heads, -1, inner) @ table
    columns = g.Shape(product, start=2)
    product = g.Reshape(product, g.Concat([heads, -1, count], columns, axis=0))
    return product.transpose(1, 0, 2, 3).reshape(0, heads * count, -1)

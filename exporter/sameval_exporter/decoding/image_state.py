"""The image as the decoder sees it, in parts that are never put together.

Meta's decoder gives each prompt its own [4096, 256] copy of the image, which it rewrites twice. But
image-to-token attention adds a term of low rank, and a layer norm only centres and rescales each
token. Every prompt's image is therefore

    X = scale * (shared + factors^T @ rows) + bias

where `shared` [4096, 256] is the same for all prompts, `scale` is one number a token, `factors`
is [rank, 4096], `rows` is [rank, 256] and `bias` is a constant. Attention and norms are computed
from these parts, exactly.

Every head's attention weights have the same sum, so in all heads but one a token's weight follows
from the others. With 7 tokens and 8 heads, each layer adds a rank of 7 + 7 * 6.

The image's tokens come in tiles of T, which a CPU takes one at a time. What does not depend on the
tile runs once, since `Graph.node` puts it outside the loop.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sameval_exporter.decoding.heads import (
    HEADS,
    by_head,
    by_prompt,
    independent_rows,
    ones_for_rows,
    times_table,
)
from sameval_exporter.weights import CHANNELS, Weights
from sameval_models.graph import Loop, Tensor

HEAD_SIZE = 16
EPSILON = 1e-5  # Meta's. The hub's config says 1e-6.
_CENTRE = np.eye(CHANNELS) - 1 / CHANNELS


class Update(NamedTuple):
    """Image-to-token attention, and the norm after it. Keys and values are by head."""

    keys: Tensor
    values: Tensor
    attention: Weights
    norm: Weights
    is_last: bool


@dataclass(frozen=True)
class Term:
    """One layer adds `weights^T @ values @ basis` to the image, summed over the heads.

    Keeping `basis` apart makes products with `shared` cheap.
    """

    values: Tensor
    """[8, prompts, tokens, 17]"""
    basis: np.ndarray
    """[8, 17, n]"""

    def through(self, matrix: np.ndarray) -> Self:
        return replace(self, basis=self.basis @ matrix)

    def rows(self) -> Tensor:
        """[prompts, rank, n], which go with the `independent_rows` of the weights.

        Each head gives up its first token's row: that is taken from its other rows, and added to
        all rows of head 0 instead.
        """
        rows = times_table(self.values, self.basis)
        first = rows.slice(2, 0, 1)
        moved = first.sum(0, keepdims=True) * np.eye(HEADS)[0].reshape(HEADS, 1, 1, 1) - first
        return independent_rows(rows + moved, self.values, self.basis.shape[2])


class Parts(NamedTuple):
    """What differs from prompt to prompt and from token to token, for one tile or stacked."""

    scale: Tensor
    """[prompts, 1, T]"""
    factors: Tensor
    """[prompts, rank, T]"""
    square: Tensor
    """[prompts, 1, T]: the square length of `shared + factors^T @ rows`, centred."""


@dataclass(frozen=True)
class ImageState:
    shared: Tensor
    """[tiles, T, 256]. It is in the context graph, so all that follows from it alone is too."""
    bias: np.ndarray
    position: np.ndarray
    """[tiles, T, 256]"""
    terms: tuple[Term, ...] = ()
    parts: Parts | None = None

    def rows(self, matrix: np.ndarray) -> Tensor:
        """[prompts, rank, n]: `rows @ matrix`."""
        return _joined([term.through(matrix).rows() for term in self.terms])

    def attend(
        self, update: Update | None, queries: Tensor, attention: Weights
    ) -> tuple[ImageState, Tensor]:
        """Apply `update`. Returns the new image, and what the queries see in it, by head."""
        g, tiles = queries.graph, len(self.position)
        weight = (attention / "v_proj").weight.astype(float)
        with g.loop(tiles) as loop:
            tile = _Tile(self, loop)
            if update:
                tile.apply(update)
            scores = tile.scores(queries, attention / "k_proj")
            weights = g.Softmax(scores)
            averages = [loop.stack(part) for part in tile.average(weights, weight)]
            if tiles > 1:  # The logarithm of what the softmax divided by.
                log_sums = loop.stack(scores.max(3) - g.Log(weights.max(3)))
            parts = Parts(*map(loop.stack, tile.parts)) if tile.parts else None
        image = replace(tile.image, parts=parts)

        def pooled(stacked: Tensor, order: tuple[int, ...]) -> Tensor:
            """The softmax over the whole image weighs each tile's own by its share of the sum."""
            if tiles == 1:
                return g.Squeeze(stacked, [0])
            shares = g.Softmax(log_sums, axis=0).transpose(0, *order)
            return (
                stacked * g.Reshape(shares, g.Concat(g.Shape(stacked, end=3), [1], axis=0))
            ).sum(0)

        seen = g.Reshape(pooled(averages[0], (1, 2, 3)), g.Shape(queries))
        if image.terms:
            rows = image.rows(weight.T).reshape(0, 0, HEADS, HEAD_SIZE).transpose(2, 0, 1, 3)
            mix = pooled(averages[1], (2, 1, 3))
            seen = seen + by_head(mix, g.Shape(mix, start=2)) @ rows
        bias = weight @ image.bias + attention["v_proj.bias"]
        return image, seen + bias.reshape(HEADS, 1, 1, HEAD_SIZE)


class _Tile:
    """One tile of the image, within the loop over them."""

    def __init__(self, image: ImageState, loop: Loop) -> None:
        self.image, self.loop, self.g = image, loop, loop.g
        self.tiles, self.size, _ = image.position.shape
        self.parts = Parts(*map(loop.item, image.parts)) if image.parts else None

    def scores(self, probes: Tensor, projection: Weights) -> Tensor:
        """Dot products of `probes` with the projection of `X + position`, by head."""
        image, weight = self.image, projection.weight.astype(float)
        shape = (self.tiles, HEADS, HEAD_SIZE, self.size)
        fixed = (image.position + image.bias) @ weight.T + projection.bias
        fixed = fixed.transpose(0, 2, 1).reshape(shape)
        shared = (weight @ image.shared.transpose(0, 2, 1)).reshape(*shape)
        if not self.parts:
            return times_table(probes, self._table(shared + fixed, shape))
        rows = image.rows(weight.T).reshape(0, 0, HEADS, HEAD_SIZE).transpose(2, 0, 3, 1)
        mix = by_prompt(probes @ rows, self.g.Shape(rows, start=3))
        scores = by_head(mix @ self.parts.factors, [self.size])
        scores = scores + times_table(probes, self._table(shared, shape))
        return scores * self.parts.scale + times_table(probes, self.loop.item(fixed))

    def average(self, weights: Tensor, projection: np.ndarray) -> list[Tensor]:
        """Weighted sums of the projection of `shared`, [8, prompts * n, 16], and of the factors,
        [prompts, 8 * n, rank]. The weights are by head."""
        shared = (self.image.shared @ projection.T).reshape(0, 0, HEADS, HEAD_SIZE)
        table = self._table(shared.transpose(0, 2, 1, 3), (self.tiles, HEADS, self.size, HEAD_SIZE))
        if not self.parts:
            return [weights.reshape(HEADS, -1, self.size) @ table]
        weights = weights * self.parts.scale
        mix = by_prompt(weights, [self.size]) @ self.parts.factors.transpose(0, 2, 1)
        return [weights.reshape(HEADS, -1, self.size) @ table, mix]

    def apply(self, update: Update) -> None:
        """X becomes `norm(X + attention(X + position, keys, values))`, again in parts."""
        g, image, old = self.g, self.image, self.parts
        output, gain = update.attention / "out_proj", update.norm.weight
        # A softmax over the tokens, spelled out: the operator is slow on any axis but the last.
        scores = self.scores(update.keys, update.attention / "q_proj")
        weights = g.Exp(scores - scores.max(2, keepdims=True))
        total = ones_for_rows(update.keys) @ weights
        weights = weights * g.Reciprocal(total * old.scale if old else total)
        factors = independent_rows(weights, update.keys, self.size)
        all_factors = _joined([old.factors, factors] if old else [factors])

        # Each head's weights sum to 1, so a 17th value of 1 carries an eighth of the biases.
        biases = np.broadcast_to((image.bias + output.bias) / HEADS, (HEADS, 1, CHANNELS))
        basis = output.weight.T.reshape(HEADS, HEAD_SIZE, CHANNELS).astype(float)
        term = Term(g.Pad(update.values, [0] * 7 + [1], 1.0), np.concatenate([basis, biases], 1))

        def square_length(image: ImageState, before: Tensor | None) -> Tensor:
            """|S + F^T M|^2 = |S|^2 + 2 F . (M S^T) + F . (M M^T F), with S and M centred.

            `before` is its value without the last term. It is a difference of large numbers,
            which is why the decoder has no fp16 form.
            """
            shared, terms = image.shared @ _CENTRE, [t.through(_CENTRE) for t in image.terms]
            before = before or self._table((shared * shared).sum(2), (self.tiles, self.size))
            shape = (self.tiles, HEADS, HEAD_SIZE + 1, self.size)
            table = (2 * terms[-1].basis).reshape(-1, CHANNELS) @ shared.transpose(0, 2, 1)
            cross = weights * times_table(term.values, self._table(table.reshape(*shape), shape))
            cross = (ones_for_rows(term.values) @ cross).sum(0)
            # M M^T is symmetric, so two terms meet once, with twice the weight.
            *earlier, rows = (t.rows() for t in terms)
            gram = rows @ _joined([*(r * 2.0 for r in earlier), rows]).transpose(0, 2, 1)
            return before + cross + ones_for_rows(rows) @ (factors * (gram @ all_factors))

        image = replace(image, terms=(*image.terms, term))
        square = square_length(image, old.square if old else None)
        variance = g.Relu(square) / float(CHANNELS)
        if old:
            scale = old.scale / g.Sqrt(variance * old.scale * old.scale + EPSILON)
        else:
            scale = g.Reciprocal(g.Sqrt(variance + EPSILON))
        matrix = _CENTRE * gain
        terms = tuple(term.through(matrix) for term in image.terms)
        self.image = replace(
            image, shared=image.shared @ matrix, bias=update.norm.bias, terms=terms
        )
        if not update.is_last:  # The next norm needs it, and this tile's weights are at hand.
            square = square_length(self.image, None)
        self.parts = Parts(scale, all_factors, square)

    def _table(self, table: Tensor, shape: tuple[int, ...]) -> Tensor:
        """This tile's part of a result of the context graph."""
        name = self.g.new_name("table")
        table.graph.output(name, table, shape)
        return self.loop.item(self.g.input(name, shape))


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0].graph.Concat(*parts, axis=1) if len(parts) > 1 else parts[0]

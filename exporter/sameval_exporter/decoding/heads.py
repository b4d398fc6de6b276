"""The two orders of attention's tensors, for any number of prompts and of tokens.

by head     [8, prompts, tokens, n]     A batch of prompts reads each of the image's tables once.
by prompt   [prompts, 8 * tokens, n]    A prompt meets its own factors in one product.

Sizes are read from small tensors that lie outside the loop over tiles, so that no turn repeats it.
"""

from collections.abc import Sequence

import numpy as np

from sameval_models.graph import Tensor

HEADS = 8


def by_prompt(x: Tensor, n: Tensor | Sequence[int]) -> Tensor:
    g = x.graph
    return g.Reshape(x.transpose(1, 0, 2, 3), g.Concat([0, -1], n, axis=0))


def by_head(x: Tensor, n: Tensor | Sequence[int]) -> Tensor:
    g = x.graph
    return g.Reshape(x, g.Concat([0, HEADS, -1], n, axis=0)).transpose(1, 0, 2, 3)


def times_table(x: Tensor, table: Tensor | np.ndarray) -> Tensor:
    """[8, prompts, tokens, inner] @ [8, inner, n], by head."""
    g = x.graph
    product = g.Reshape(x, g.Concat([HEADS, -1], g.Shape(x, start=3), axis=0)) @ table
    return g.Reshape(product, g.Concat(g.Shape(x, end=3), [-1], axis=0))


def ones_for_rows(like: Tensor) -> Tensor:
    """[1, rows], for `like` of [..., rows, n]. A product with it sums faster than ReduceSum."""
    g = like.graph
    return g.Expand([[1.0]], g.Concat([1], g.Shape(like, start=-2, end=-1), axis=0))


def independent_rows(x: Tensor, like: Tensor, n: int) -> Tensor:
    """From by head to [prompts, rank, n]: all rows but the first of heads 1 to 7."""
    g, sizes = x.graph, x.graph.Shape(like, end=3)
    indices = g.Reshape(g.Range(0, g.ReduceProd(sizes, keepdims=0), 1), sizes).transpose(1, 0, 2)
    first = indices.reshape(0, -1).slice(1, 0, 1)
    indices = g.Concat(first, indices.slice(2, 1).reshape(0, -1), axis=1)
    return x.reshape(-1, n).take(indices)

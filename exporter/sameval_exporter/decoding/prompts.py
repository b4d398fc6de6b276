"""The prompt encoder: points to tokens, and a mask to a change in the embedding."""

import numpy as np

from sameval_exporter.weights import CHANNELS, TOKENS, Weights
from sameval_models.exported import GRID, IMAGE_SIDE, LOGIT_SIDE
from sameval_models.graph import Graph, Tensor


def grid_position(encoder: Weights) -> np.ndarray:
    """[4096, 256]: the code for the place of each of the image's tokens."""
    y, x = np.divmod(np.arange(TOKENS), GRID)
    angles = (2 * (np.stack([x, y], axis=1) + 0.5) / GRID - 1) @ _frequencies(encoder)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)


def single_points(g: Graph, encoder: Weights) -> Tensor:
    """points: [prompts, 2] -> [prompts, 2, 256]: each as a positive click, and a padding token."""
    points = g.input("points", ["prompts", 2]).reshape(0, 1, 2)
    learned = [encoder["point_embeddings.1.weight"], encoder["not_a_point_embed.weight"]]
    return g.Pad(_position(points, encoder), [0, 0, 0, 0, 1, 0]) + np.concatenate(learned)


def labelled_points(g: Graph, encoder: Weights) -> Tensor:
    """points: [prompts, n, 2], labels: [prompts, n] -> [prompts, n, 256].

    A label is 0 for a negative click, 1 for a positive, 2 and 3 for a box's corners, and -1 for
    padding, which has no position.
    """
    points = g.input("points", ["prompts", "points", 2])
    labels = g.input("labels", ["prompts", "points"], np.int32) + np.int32(1)
    names = ["not_a_point_embed", *(f"point_embeddings.{label}" for label in range(4))]
    learned = g.tensor(np.concatenate([encoder[f"{name}.weight"] for name in names]))
    placed = g.tensor([[0.0], [1.0], [1.0], [1.0], [1.0]])
    return _position(points, encoder) * placed.take(labels) + learned.take(labels)


def write_mask_embedder(g: Graph, weights: Weights) -> None:
    """embedding, mask: [256, 256] logits -> masked, which the context graph takes in its place."""
    encoder = weights / "prompt_encoder"
    layers = encoder / "mask_downscaling"
    x = g.input("mask", [LOGIT_SIDE, LOGIT_SIDE])
    for side, index in [(2 * GRID, 0), (GRID, 3)]:
        convolution, norm = layers / str(index), layers / str(index + 1)
        x = x.reshape(side, 2, side, -1).transpose(0, 2, 1, 3).reshape(side * side, -1)
        weight = convolution.weight.transpose(0, 2, 3, 1).reshape(len(norm.weight), -1)
        x = g.Gemm(x, weight, convolution.bias, transB=1)
        x = g.Gelu(g.LayerNormalization(x, norm.weight, norm.bias, epsilon=1e-6))
    # The context graph adds the token for "no mask", so it is taken away here.
    bias = layers["6.bias"] - encoder["no_mask_embed.weight"][0]
    x = g.Gemm(x, layers["6.weight"][:, :, 0, 0], bias, transB=1)
    g.output("masked", x + g.input("embedding", [TOKENS, CHANNELS]), [TOKENS, CHANNELS])


def _frequencies(encoder: Weights) -> np.ndarray:
    return 2 * np.pi * encoder["pe_layer.positional_encoding_gaussian_matrix"].astype(float)


def _position(points: Tensor, encoder: Weights) -> Tensor:
    """[prompts, n, 2] as (x, y) in the encoder's square -> [prompts, n, 256]"""
    g, frequencies = points.graph, _frequencies(encoder)
    centred = (points + 0.5) * (2 / IMAGE_SIDE) - 1.0
    # Not a matrix product: TF32 on a GPU would round the coordinates to ten bits.
    angles = centred.take([0], axis=2) * frequencies[0] + centred.take([1], axis=2) * frequencies[1]
    return g.Concat(g.Sin(angles), g.Cos(angles), axis=2)

"""From the decoder's state to mask logits.

A transposed convolution with kernel and stride 2 is a matrix product that gives each token four
pixels. So both are done in token order, and pixels are put in place once, on the three masks.
"""

import numpy as np

from sameval_exporter.checkpoint import Checkpoint
from sameval_exporter.image_state import HEADS, PROMPT_TOKENS, ImageState
from sameval_exporter.layout import CHANNELS, TOKENS
from sameval_models.exported import CANDIDATES, GRID
from sameval_models.graph import Graph, Shape, Tensor

RANK = 2 * HEADS * PROMPT_TOKENS
_STATE: dict[str, Shape] = {
    "scale": ["prompts", 1, TOKENS],
    "factors": ["prompts", RANK, TOKENS],
    "rows": ["prompts", RANK + 1, CHANNELS],
    "filters": ["prompts", 2 * 32, 2 * CANDIDATES],
}
_SHARED: Shape = ["token_rows", "token_columns", CHANNELS]


def write_upscaler_inputs(image: ImageState, filters: Tensor, upscaling: Checkpoint) -> None:
    """Take the first convolution through the image's parts, and output those.

    filters: [prompts, 3, 32]. The context graph's `extent` is the rows and columns of tokens
    that the image covers; the rest is padding, and is never upscaled.
    """
    g, context, update = filters.graph, image.shared.graph, image.update
    assert update is not None
    weight = _as_matrix(upscaling["0.weight"]).astype(float)
    bias = image.bias @ weight + np.tile(upscaling["0.bias"], 4)
    shared = (image.shared @ weight).reshape(GRID, GRID, CHANNELS)
    extent = context.input("extent", [2], np.int64)
    context.output("shared", context.Slice(shared, [0, 0], extent), _SHARED)

    last_row = np.eye(RANK + 1)[:, -1:] * bias
    rows = g.Pad(update.rows(weight.T), [0, 0, 0, 0, 1, 0]) + last_row
    # Block-diagonal, so that one product filters two neighbouring pixels of the second convolution.
    blocks = filters.transpose(0, 2, 1).reshape(0, 1, 32, CANDIDATES, 1)
    filters = (blocks * np.eye(2).reshape(2, 1, 1, 2)).reshape(0, 2 * 32, -1)
    state = {"scale": update.scale, "factors": update.factors, "rows": rows, "filters": filters}
    for name, tensor in state.items():
        g.output(name, tensor, _STATE[name])


def write_upscaler(g: Graph, checkpoint: Checkpoint) -> None:
    """chosen: indices of prompts -> logits: [3 * chosen, 4 * token_rows, 4 * token_columns]."""
    upscaling = checkpoint / "mask_decoder.output_upscaling"
    chosen = g.input("chosen", ["chosen"], np.int64)
    scale, factors, rows, filters = (g.input(*item).take(chosen) for item in _STATE.items())
    shared = g.input("shared", _SHARED)
    extent = g.Shape(shared, end=2)

    def on_image(x: Tensor) -> Tensor:
        return g.Slice(x.reshape(0, 0, GRID, GRID), [0, 0], extent, [2, 3]).reshape(0, 0, -1)

    # scale * (shared + factors^T rows) + bias, with the bias as one more factor of 1 / scale.
    scale = on_image(scale)
    factors = g.Concat(on_image(factors), g.Reciprocal(scale), axis=1)
    x = g.FusedMatMul(factors, rows, transA=1) + shared.reshape(-1, CHANNELS)
    x = g.narrow(x * scale.reshape(0, -1, 1)).reshape(-1, 64)

    norm = upscaling / "1"
    x = g.Gelu(g.LayerNormalization(x, g.narrow(norm.weight), g.narrow(norm.bias), epsilon=1e-6))
    weight, bias = _as_matrix(upscaling["3.weight"]), np.tile(upscaling["3.bias"], 4)
    x = g.Gelu(g.Gemm(x, g.narrow(weight), g.narrow(bias)))
    x = g.Reshape(x, g.Concat(g.Shape(chosen), [-1, 2 * 32], axis=0))
    logits = g.widen(x @ g.narrow(filters))

    # Axes: prompt, row, column, first y, first x, second y, mask, second x. They move one at a
    # time, in pairs of pixels, which ONNX Runtime does three times as fast.
    logits = logits.reshape(0, -1, CANDIDATES, 2).transpose(0, 2, 1, 3)
    logits = g.Reshape(logits, g.Concat([-1], extent.take([1]), [8, 2], axis=0))
    logits = logits.transpose(0, 2, 1, 3).reshape(0, 2, 2, -1, 2).transpose(0, 1, 3, 2, 4)
    logits = g.Reshape(logits, g.Concat([-1], extent * 4, axis=0))
    g.output("logits", logits, ["masks", "logit_rows", "logit_columns"])


def _as_matrix(weight: np.ndarray) -> np.ndarray:
    """[inputs, outputs, 2, 2] -> [inputs, 2 * 2 * outputs]"""
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)

"""From the decoder's state to mask logits.

A transposed convolution with kernel and stride 2 is a matrix product that gives each token four
pixels. So both are done in token order, and pixels are put in place once, on the masks.
"""

from collections.abc import Sequence

import numpy as np

from sameval_exporter.decoding.image_state import ImageState
from sameval_exporter.weights import CHANNELS, TOKENS, Weights
from sameval_models.exported import GRID
from sameval_models.graph import Graph, Shape, Tensor

_STATE: dict[str, Shape] = {
    "scale": ["tiles", "prompts", 1, "tokens"],
    "factors": ["tiles", "prompts", "rank", "tokens"],
    "rows": ["prompts", "rank", CHANNELS],
    "filters": ["prompts", 2 * 32, "pairs"],
}
_COVERED = ["covered_tiles", "covered_rows", "covered_columns"]


def write_upscaler_inputs(image: ImageState, filters: Sequence[Tensor], decoder: Weights) -> None:
    """Take the first convolution through the image's parts, and output those.

    Each of the `filters` is [prompts, 1, 32]. The context graph's `extent` is the rows and columns
    of tokens that the image covers; the rest is padding, and is not upscaled.
    """
    assert image.parts
    g, context, tiles = filters[0].graph, image.shared.graph, len(image.position)
    covered = _covered(context.input("extent", [2], np.int64), tiles)

    def share(name: str, table: Tensor, width: int) -> None:
        table = context.Slice(table.reshape(tiles, -1, GRID, width), [0, 0, 0], covered)
        context.output(name, table, [*_COVERED, width])

    weight = _as_matrix(decoder["output_upscaling.0.weight"]).astype(float)
    share("shared", image.shared @ weight, CHANNELS)
    if _has_fine_features(decoder):
        first, second = _biases(decoder)
        share("added_1", context.input("fine_1", [TOKENS, 256]) + first, 256)
        share("added_0", context.input("fine_0", [TOKENS, 512]) + np.tile(second, 4), 512)

    # Block-diagonal, so that one product filters two neighbouring pixels of the second convolution.
    blocks = g.Concat(*filters, axis=1).transpose(0, 2, 1).reshape(0, 1, 32, len(filters), 1)
    pairs = (blocks * np.eye(2).reshape(2, 1, 1, 2)).reshape(0, 2 * 32, -1)
    state = [image.parts.scale, image.parts.factors, image.rows(weight), pairs]
    for (name, shape), tensor in zip(_STATE.items(), state, strict=True):
        g.output(name, tensor, shape)


def write_upscaler(g: Graph, weights: Weights, masks: int, tiles: int) -> None:
    """chosen: indices of prompts -> logits: [masks * chosen, 4 * extent[0], 4 * extent[1]]."""
    decoder = weights / "mask_decoder"
    upscaling, norm = decoder / "output_upscaling", decoder / "output_upscaling.1"
    fine, (first_bias, second_bias) = _has_fine_features(decoder), _biases(decoder)
    chosen, extent = g.input("chosen", ["chosen"], np.int64), g.input("extent", [2], np.int64)
    state = {name: g.input(name, shape) for name, shape in _STATE.items()}
    rows, filters = (g.narrow(state[name].take(chosen)) for name in ("rows", "filters"))

    def own(name: str) -> Tensor:
        """[covered tiles, chosen, n, covered tokens]"""
        x = g.narrow(state[name].take(chosen, axis=1)).reshape(0, 0, 0, -1, GRID)
        return g.Slice(x, [0, 0, 0], _covered(extent, tiles), [0, 3, 4]).reshape(0, 0, 0, -1)

    def common(name: str, width: int) -> Tensor:
        return g.narrow(g.input(name, [*_COVERED, width]).reshape(0, -1, width))

    def by_prompt(x: Tensor, width: int) -> Tensor:
        return g.Reshape(x, g.Concat(g.Shape(chosen), [-1, width], axis=0))

    gelu = g.FastGelu if g.half else g.Gelu  # They differ by about fp16's rounding.
    weight = g.narrow(_as_matrix(upscaling["3.weight"]))
    with g.loop(tiles) as loop:
        x = loop.item(own("factors")).transpose(0, 2, 1) @ rows
        x = (x + loop.item(common("shared", CHANNELS))) * loop.item(own("scale")).reshape(0, -1, 1)
        x = x + (loop.item(common("added_1", 256)) if fine else g.narrow(first_bias))
        x = x.reshape(-1, 64)
        x = gelu(g.LayerNormalization(x, g.narrow(norm.weight), g.narrow(norm.bias), epsilon=1e-6))
        if fine:
            x = gelu(by_prompt(x @ weight, 512) + loop.item(common("added_0", 512)))
        elif g.half:
            x = gelu(x @ weight, g.narrow(second_bias))
        else:
            x = gelu(g.Gemm(x, weight, second_bias))
        logits = loop.stack(g.widen(by_prompt(x, 2 * 32) @ filters))

    # Axes: prompt, row, column, first y, first x, second y, mask, second x. They move one at a
    # time, in pairs of pixels, which ONNX Runtime does three times as fast.
    logits = logits.transpose(1, 0, 2, 3).reshape(0, -1, masks, 2).transpose(0, 2, 1, 3)
    columns = extent.take([1])
    logits = g.Reshape(logits, g.Concat([-1], columns, [8, 2], axis=0))
    logits = logits.transpose(0, 2, 1, 3).reshape(0, 2, 2, -1, 2).transpose(0, 1, 3, 2, 4)
    logits = g.Reshape(logits, g.Concat(g.Shape(chosen) * masks, [-1], columns * 4, axis=0))
    if tiles > 1:  # The last tile may reach into the padding.
        logits = g.Slice(logits, [0, 0], extent * 4, [1, 2])
    g.output("logits", logits, ["masks", "logit_rows", "logit_columns"])


def _covered(extent: Tensor, tiles: int) -> Tensor:
    """The tiles, the rows within each, and the columns that hold the image. Slice clamps them."""
    rows = GRID // tiles
    return extent.graph.Concat((extent.take([0]) + (rows - 1)) / rows, extent, axis=0)


def _has_fine_features(decoder: Weights) -> bool:
    """SAM 2 adds features of the encoder after each convolution."""
    return "conv_s0.weight" in decoder


def _biases(decoder: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Of both convolutions, for four pixels. The first takes in that of the image's last norm."""
    upscaling = decoder / "output_upscaling"
    image_bias = decoder["transformer.layers.1.norm4.bias"].astype(float)
    first = image_bias @ _as_matrix(upscaling["0.weight"]) + np.tile(upscaling["0.bias"], 4)
    return first, np.tile(upscaling["3.bias"], 4)


def _as_matrix(weight: np.ndarray) -> np.ndarray:
    """[inputs, outputs, 2, 2] -> [inputs, 2 * 2 * outputs]"""
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)

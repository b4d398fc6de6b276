"""SAM's image encoder: a ViT over 64x64 tokens."""

import numpy as np

from sameval_exporter.layers import PIXEL_MEAN, PIXEL_STD, Affine, Layers, with_zero_token
from sameval_exporter.sam1.attention import Attention
from sameval_exporter.weights import CHANNELS, TOKENS, Weights
from sameval_models.exported import GRID, IMAGE_SIDE
from sameval_models.graph import Tensor

PATCH = 16


def write_encoder(
    layers: Layers, encoder: Weights, width: int, head_size: int, spans: tuple[int, ...]
) -> None:
    """image: uint8 [height, width, 3], long side 1024 -> embedding: [4096, 256].

    `stage_N` is the state after the Nth global block.
    """
    g = layers.g
    x = _embed_patches(g.input("image", ["height", "width", 3], np.uint8), encoder)
    attention = Attention(layers, width, head_size)
    stage = 0
    for index, span in enumerate(spans):
        block = encoder / f"blocks.{index}"
        x = layers.add_mlp(x + g.widen(attention(x, block, span)), TOKENS, block)
        if span == GRID:
            g.output(f"stage_{stage}", x, [TOKENS, width])
            stage += 1
    g.output("embedding", _neck(layers, x, encoder / "neck"), [TOKENS, CHANNELS])


def _embed_patches(image: Tensor, encoder: Weights) -> Tensor:
    g = image.graph
    missing = g.tensor([IMAGE_SIDE, IMAGE_SIDE, 3]) - g.Shape(image)
    pixels = (image.astype(np.float32) - PIXEL_MEAN) / PIXEL_STD
    pixels = g.Pad(pixels, g.Concat([0, 0, 0], missing, axis=0))
    patches = pixels.reshape(GRID, PATCH, GRID, PATCH * 3).transpose(0, 2, 1, 3)
    projection = encoder / "patch_embed.proj"
    weight = projection.weight.transpose(0, 2, 3, 1).reshape(-1, PATCH * PATCH * 3)
    position = encoder["pos_embed"].reshape(TOKENS, -1) + projection.bias
    return g.Gemm(patches.reshape(TOKENS, -1), weight, position, transB=1)


def _neck(layers: Layers, x: Tensor, neck: Weights) -> Tensor:
    g = x.graph
    x = layers.norm(g.Gemm(x, neck["0.weight"][:, :, 0, 0], transB=1), Affine.of(neck / "1"))
    grid = np.arange(TOKENS, dtype=np.int32).reshape(GRID, GRID)
    padded = np.pad(grid, 1, constant_values=TOKENS)
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).reshape(TOKENS, 9)
    x = with_zero_token(x).take(neighbours).reshape(TOKENS, -1)
    weight = neck["2.weight"].transpose(0, 2, 3, 1).reshape(CHANNELS, -1)
    return layers.norm(g.Gemm(x, weight, transB=1), Affine.of(neck / "3"))

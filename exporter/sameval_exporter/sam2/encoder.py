"""SAM 2's image encoder: four stages of Hiera, from 256x256 tokens down to 32x32."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sameval_exporter.layers import (
    PIXEL_MEAN,
    PIXEL_STD,
    Affine,
    Layers,
    Windows,
    attention_layers,
)
from sameval_exporter.weights import CHANNELS, TOKENS, Weights
from sameval_models.exported import GRID, IMAGE_SIDE
from sameval_models.graph import Tensor


class Block(NamedTuple):
    stage: int
    side: int
    """Of the grid of tokens that it reads."""
    span: int
    """Of its windows on that grid."""
    width: int
    heads: int
    pools: bool
    """Whether it begins a stage, by pooling its queries and its shortcut over 2x2 tokens."""


def write_encoder(layers: Layers, weights: Weights, blocks: Sequence[Block]) -> None:
    """image: float32 [3, 1024, 1024], from 0 to 255 -> embedding: [4096, 256].

    `fine_1` and `fine_0` are what the upscaler adds at 128x128 and 256x256, with each token's 4
    and 16 pixels in a row. `stage_N` is the state after each stage.
    """
    g, trunk = layers.g, weights / "image_encoder.trunk"
    x = _embed_patches(g.input("image", [3, IMAGE_SIDE, IMAGE_SIDE]), trunk)
    stages = {}
    for index, block in enumerate(blocks):
        named = trunk / f"blocks.{index}"
        x = _add_attention(layers, x, named, block)
        x = stages[block.stage] = layers.add_mlp(x, (256 >> block.stage) ** 2, named)
    for stage, x in stages.items():
        g.output(f"stage_{stage}", x, [(256 >> stage) ** 2, blocks[0].width << stage])

    def lateral(stage: int) -> tuple[np.ndarray, np.ndarray]:
        convolution = weights / f"image_encoder.neck.convs.{3 - stage}.conv"
        return convolution.weight[:, :, 0, 0].astype(float), convolution.bias

    weight, bias = lateral(3)
    top = g.Gemm(stages[3], weight, bias + weights["no_mem_embed"][0, 0], transB=1)
    parents = np.argsort(_children(GRID), axis=None).astype(np.int32) // 4
    embedding = g.Gemm(stages[2], *lateral(2), transB=1) + top.take(parents)
    g.output("embedding", embedding, [TOKENS, CHANNELS])

    for stage, pixels in [(1, _children(2 * GRID)), (0, _children(4 * GRID)[_children(2 * GRID)])]:
        (weight, bias), second = lateral(stage), weights / f"mask_decoder.conv_s{stage}"
        narrow = second.weight[:, :, 0, 0]
        fine = g.Gemm(stages[stage], narrow @ weight, narrow @ bias + second.bias, transB=1)
        shape = [TOKENS, pixels[0].size * len(narrow)]
        g.output(f"fine_{stage}", fine.take(pixels).reshape(*shape), shape)


def _embed_patches(image: Tensor, trunk: Weights) -> Tensor:
    g, projection = image.graph, trunk / "patch_embed.proj"
    pixels = (image - PIXEL_MEAN[:, None, None]) / PIXEL_STD[:, None, None]
    x = g.Conv(g.Unsqueeze(pixels, [0]), projection.weight, strides=[4, 4], pads=[3] * 4)
    # OpenCV's bicubic resize of floats is PyTorch's.
    planes = [
        cv2.resize(plane, (256, 256), interpolation=cv2.INTER_CUBIC)
        for plane in trunk["pos_embed"][0]
    ]
    position = np.array(planes) + np.tile(trunk["pos_embed_window"][0], (1, 32, 32))
    position = position.transpose(1, 2, 0) + projection.bias
    return (x.transpose(0, 2, 3, 1) + position).reshape(256 * 256, -1)


def _add_attention(layers: Layers, x: Tensor, named: Weights, block: Block) -> Tensor:
    g, site, norm = layers.g, f"{named.prefix}qkv", Affine.of(named / "norm1")
    *inputs, output = attention_layers(named / "attn", block.width // block.heads)
    keys = queries = Windows(block.side, block.span)
    if block.pools:
        q, k, v, shortcut = layers.linear(x, site, *inputs, Affine.of(named / "proj"), norm=norm)
        q, x = _pool(q, block.side), g.widen(_pool(shortcut, block.side))
        queries = Windows(block.side // 2, block.span // 2)
    else:
        q, k, v = layers.linear(x, site, *inputs, norm=norm)
    q, k, v = queries.split(q, zeros=False), keys.split(k, zeros=True), keys.split(v, zeros=True)
    mixed = layers.attend(q, k, v, block.heads, keys.count * (queries.span * keys.span) ** 2)
    return x + g.widen(layers.linear(queries.join(mixed), f"{named.prefix}proj", output)[0])


def _children(side: int) -> np.ndarray:
    """[tokens / 4, 4]: the tokens of a grid of this side, by the 2x2 square that they lie in."""
    grid = np.arange(side * side, dtype=np.int32).reshape(side // 2, 2, side // 2, 2)
    return grid.swapaxes(1, 2).reshape(-1, 4)


def _pool(x: Tensor, side: int) -> Tensor:
    g = x.graph
    a, b, c, d = (x.take(corner) for corner in _children(side).T)
    return g.Max(g.Max(a, b), g.Max(c, d))

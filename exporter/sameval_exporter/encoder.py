"""SAM's image encoder: a ViT over 64x64 tokens, kept as one [4096, width] matrix."""

import numpy as np

from sameval_exporter.attention import Attention, linear, with_zero_token
from sameval_exporter.checkpoint import Checkpoint
from sameval_exporter.layout import CHANNELS, PATCH, TOKENS
from sameval_models.exported import GRID, IMAGE_SIDE
from sameval_models.graph import Graph, Tensor

PIXEL_MEAN = np.array([123.675, 116.28, 103.53])
PIXEL_STD = np.array([58.395, 57.12, 57.375])


def write_encoder(g: Graph, checkpoint: Checkpoint, tiled: bool = False) -> None:
    """image: uint8 [height, width, 3], long side 1024 -> embedding: [4096, 256].

    `stage_N` is the state after the Nth global block. In fp16 only the blocks' matrix products
    and attention are narrow: the residual stream, the norms and the neck can overflow.
    """
    encoder, architecture = checkpoint / "image_encoder", checkpoint.architecture
    x = _embed_patches(g.input("image", ["height", "width", 3], np.uint8), encoder)
    attention = Attention(g, architecture.width, architecture.head_size, tiled)
    stage = 0
    for index, span in enumerate(architecture.spans):
        block = encoder / f"blocks.{index}"
        x = x + g.widen(attention(g.narrow(_norm(x, block / "norm1")), block / "attn", span))
        x = x + g.widen(_mlp(g.narrow(_norm(x, block / "norm2")), block / "mlp"))
        if span == GRID:
            g.output(f"stage_{stage}", x, [TOKENS, architecture.width])
            stage += 1
    g.output("embedding", _neck(x, encoder / "neck"), [TOKENS, CHANNELS])


def _norm(x: Tensor, norm: Checkpoint) -> Tensor:
    return x.graph.LayerNormalization(x, norm.weight, norm.bias, epsilon=1e-6)


def _mlp(x: Tensor, mlp: Checkpoint) -> Tensor:
    hidden = x.graph.Gelu(linear(x, mlp["lin1.weight"], mlp["lin1.bias"]))
    return linear(hidden, mlp["lin2.weight"], mlp["lin2.bias"])


def _embed_patches(image: Tensor, encoder: Checkpoint) -> Tensor:
    g = image.graph
    missing = g.tensor([IMAGE_SIDE, IMAGE_SIDE, 3]) - g.Shape(image)
    pixels = (image.astype(np.float32) - PIXEL_MEAN) / PIXEL_STD
    pixels = g.Pad(pixels, g.Concat([0, 0, 0], missing, axis=0))
    patches = pixels.reshape(GRID, PATCH, GRID, PATCH * 3).transpose(0, 2, 1, 3)
    projection = encoder / "patch_embed.proj"
    weight = projection.weight.transpose(0, 2, 3, 1).reshape(-1, PATCH * PATCH * 3)
    position = encoder["pos_embed"].reshape(TOKENS, -1) + projection.bias
    return g.Gemm(patches.reshape(TOKENS, -1), weight, position, transB=1)


def _neck(x: Tensor, neck: Checkpoint) -> Tensor:
    g = x.graph
    x = _norm(g.Gemm(x, neck["0.weight"][:, :, 0, 0], transB=1), neck / "1")
    padded = np.pad(np.arange(TOKENS).reshape(GRID, GRID), 1, constant_values=TOKENS)
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).reshape(TOKENS, 9)
    x = with_zero_token(x).take(neighbours).reshape(TOKENS, -1)
    weight = neck["2.weight"].transpose(0, 2, 3, 1).reshape(CHANNELS, -1)
    return _norm(g.Gemm(x, weight, transB=1), neck / "3")

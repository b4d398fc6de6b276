"""SAM's image encoder: a ViT over 64x64 tokens, kept as one [4096, width] matrix."""

import numpy as np

from sameval_exporter.checkpoint import Checkpoint
from sameval_exporter.layout import CHANNELS, PATCH
from sameval_models.exported import GRID, IMAGE_SIDE
from sameval_models.graph import Graph, Tensor

TOKENS = GRID * GRID
PIXEL_MEAN = np.array([123.675, 116.28, 103.53])
PIXEL_STD = np.array([58.395, 57.12, 57.375])


def write_encoder(g: Graph, checkpoint: Checkpoint) -> None:
    """image: uint8 [height, width, 3], long side 1024 -> embedding: [4096, 256].

    `stage_N` is the state after the Nth global block. In fp16 only the blocks' matrix products
    and attention are narrow: the residual stream, the norms and the neck can overflow.
    """
    encoder, architecture = checkpoint / "image_encoder", checkpoint.architecture
    x = _embed_patches(g.input("image", ["height", "width", 3], np.uint8), encoder)
    attention = _Attention(g, architecture.width, architecture.head_size)
    stage = 0
    for index, span in enumerate(architecture.spans):
        block = encoder / f"blocks.{index}"
        x = x + g.widen(attention(g.narrow(_norm(x, block / "norm1")), block / "attn", span))
        x = x + g.widen(_mlp(g.narrow(_norm(x, block / "norm2")), block / "mlp"))
        if span == GRID:
            g.output(f"stage_{stage}", x, [TOKENS, architecture.width])
            stage += 1
    g.output("embedding", _neck(x, encoder / "neck"), [TOKENS, CHANNELS])


def _linear(x: Tensor, *weight_and_bias: np.ndarray) -> Tensor:
    return x.graph.Gemm(x, *map(x.graph.narrow, weight_and_bias), transB=1)


def _norm(x: Tensor, norm: Checkpoint) -> Tensor:
    return x.graph.LayerNormalization(x, norm.weight, norm.bias, epsilon=1e-6)


def _mlp(x: Tensor, mlp: Checkpoint) -> Tensor:
    hidden = x.graph.Gelu(_linear(x, mlp["lin1.weight"], mlp["lin1.bias"]))
    return _linear(hidden, mlp["lin2.weight"], mlp["lin2.bias"])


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
    x = _with_zero_token(x).take(neighbours).reshape(TOKENS, -1)
    weight = neck["2.weight"].transpose(0, 2, 3, 1).reshape(CHANNELS, -1)
    return _norm(g.Gemm(x, weight, transB=1), neck / "3")


def _with_zero_token(x: Tensor) -> Tensor:
    """Append a row of zeros, so that index TOKENS gathers padding."""
    return x.graph.Pad(x, [0, 0, 1, 0])


class _Attention:
    """Attention with relative positions, rewritten for the fused kernel. Three exact rewrites:

    - No bias tensor. SAM adds `q.Rh[key's row] + q.Rw[key's column]` to each score. With those
      two vectors appended to the query, and the one-hot row and column to the key, the dot
      product holds the bias.
    - No key or value bias. The key's cancels in the softmax, and the value's moves into the
      output projection.
    - No work on padding. Without those biases a padding token's key and value are zero, so the
      4,096 real tokens are projected first and laid out in windows afterwards.
    """

    def __init__(self, g: Graph, width: int, head_size: int) -> None:
        self.g, self.size, self.heads = g, head_size, width // head_size
        self._one_hots: dict[int, Tensor] = {}

    def __call__(self, x: Tensor, attention: Checkpoint, span: int) -> Tensor:
        g, heads, size = self.g, self.heads, self.size
        q_weight, k_weight, v_weight = np.split(attention["qkv.weight"], 3)
        q_bias, _, v_bias = np.split(attention["qkv.bias"], 3)
        extra = self._extra(span)

        q = _linear(x, q_weight, q_bias).reshape(GRID, GRID, heads, size)
        by_row = self._relative(attention["rel_pos_h"], span)[:, :, :span]
        by_column = self._relative(attention["rel_pos_w"], span)[:, :, : extra - span]
        row_bias = (q.reshape(GRID, -1, size) @ g.narrow(by_row)).reshape(GRID, GRID, heads, span)
        q = g.Concat(q, row_bias, q @ g.narrow(by_column), axis=3).reshape(TOKENS, -1)

        if span < GRID:
            x = _with_zero_token(x)
        k, v = _linear(x, k_weight), _linear(x, v_weight)
        if span < GRID:
            windows = _windows(span)
            q, k, v = q.take(windows % TOKENS), k.take(windows), v.take(windows)
        k = g.Concat(k.reshape(-1, span**2, heads, size), self._one_hot(span), axis=3)
        if g.half:  # CUDA's flash kernel wants values as wide as queries.
            v = g.Pad(v.reshape(-1, span**2, heads, size), [0] * 7 + [extra])

        count = len(_windows(span))
        q, k, v = (part.reshape(count, span**2, -1) for part in (q, k, v))
        mixed = g.MultiHeadAttention(q, k, v, num_heads=heads, scale=size**-0.5)
        if g.half:
            mixed = g.Slice(mixed.reshape(-1, heads, size + extra), [0], [size], [2])
        mixed = mixed.reshape(-1, heads * size)
        if span < GRID:
            mixed = mixed.take(np.argsort(_windows(span), axis=None)[:TOKENS])
        output = attention / "proj"
        return _linear(mixed, output.weight, output.bias + output.weight @ v_bias.astype(float))

    def _extra(self, span: int) -> int:
        """Channels appended to a head: two spans, padded so that its size divides by 8."""
        return 2 * span + -(self.size + 2 * span) % 8

    def _relative(self, table: np.ndarray, span: int) -> np.ndarray:
        """[query's position, head size, key's position], the last padded with zeros."""
        offsets = (np.arange(GRID) % span)[:, None] - np.arange(span) + span - 1
        unscaled = table[offsets].transpose(0, 2, 1) * self.size**0.5
        return np.pad(unscaled, [(0, 0), (0, 0), (0, 8)])

    def _one_hot(self, span: int) -> Tensor:
        """[windows, tokens, heads, extra]: each key's row and column in its window."""
        if span not in self._one_hots:
            row, column = np.divmod(np.arange(span**2), span)
            eye = np.eye(self._extra(span))
            code = self.g.narrow((eye[row] + eye[span + column])[:, None])
            shape = [len(_windows(span)), span**2, self.heads, len(eye)]
            self._one_hots[span] = self.g.Expand(code, shape)
        return self._one_hots[span]


def _windows(span: int) -> np.ndarray:
    """[windows, span * span] indices of tokens, TOKENS where a window overhangs the grid."""
    grid = np.pad(np.arange(TOKENS).reshape(GRID, GRID), (0, -GRID % span), constant_values=TOKENS)
    across = len(grid) // span
    return grid.reshape(across, span, across, span).swapaxes(1, 2).reshape(-1, span**2)

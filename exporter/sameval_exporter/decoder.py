"""SAM's prompt encoder and mask decoder, cut into three graphs by how often each must run.

context   once an image     embedding -> tables
decoder   for every point   tables, points -> predicted IoUs, and the state that masks come from
upscaler  for good points   that state -> logits
"""

import numpy as np

from sameval_exporter.checkpoint import Checkpoint
from sameval_exporter.image_state import EPSILON, HEADS, PROMPT_TOKENS, ImageState
from sameval_exporter.layout import CHANNELS, TOKENS
from sameval_exporter.upscaler import write_upscaler_inputs
from sameval_models.exported import CANDIDATES, GRID, IMAGE_SIDE
from sameval_models.graph import Graph, Tensor


def write_decoder(context: Graph, g: Graph, checkpoint: Checkpoint) -> None:
    """points: [prompts, 2] as (x, y) in the resized image -> iou: [prompts, 3], and the state."""
    encoder, decoder = checkpoint / "prompt_encoder", checkpoint / "mask_decoder"
    transformer = decoder / "transformer"
    frequencies = 2 * np.pi * encoder["pe_layer.positional_encoding_gaussian_matrix"].astype(float)
    embedding = context.input("embedding", [TOKENS, CHANNELS])
    image = ImageState(embedding, encoder["no_mask_embed.weight"][0], _grid_position(frequencies))
    tokens = prompt = _prompt(g.input("points", ["prompts", 2]), frequencies, encoder, decoder)

    for index in range(2):
        layer = transformer / f"layers.{index}"
        if index == 0:
            tokens = _self_attention(tokens, tokens, layer / "self_attn")
        else:
            tokens = tokens + _self_attention(tokens + prompt, tokens, layer / "self_attn")
        tokens = _norm(tokens, layer / "norm1")
        seen = _look_at(image, tokens + prompt, PROMPT_TOKENS, layer / "cross_attn_token_to_image")
        tokens = _norm(tokens + seen, layer / "norm2")
        hidden = g.Relu(_linear(tokens, layer / "mlp.lin1"))
        tokens = _norm(tokens + _linear(hidden, layer / "mlp.lin2"), layer / "norm3")
        image = _update_image(image, tokens + prompt, tokens, layer)

    # Only the IoU token and the tokens of masks 1 to 3 are read from here on.
    read = [0, 2, 3, 4]
    tokens, prompt = tokens.take(read, axis=1), prompt.take(read, axis=1)
    seen = _look_at(image, tokens + prompt, len(read), transformer / "final_attn_token_to_image")
    tokens = _norm(tokens + seen, transformer / "norm_final_attn")

    iou = _mlp(tokens.take(0, axis=1), decoder / "iou_prediction_head")
    g.output("iou", iou.take([1, 2, 3], axis=1), ["prompts", CANDIDATES])
    filters = [
        _mlp(tokens.take([mask], axis=1), decoder / f"output_hypernetworks_mlps.{mask}")
        for mask in (1, 2, 3)
    ]
    write_upscaler_inputs(image, g.Concat(*filters, axis=1), decoder / "output_upscaling")


def _grid_position(frequencies: np.ndarray) -> np.ndarray:
    y, x = np.divmod(np.arange(TOKENS), GRID)
    angles = (2 * (np.stack([x, y], axis=1) + 0.5) / GRID - 1) @ frequencies
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)


def _prompt(
    points: Tensor, frequencies: np.ndarray, encoder: Checkpoint, decoder: Checkpoint
) -> Tensor:
    """[prompts, 7, 256]: the IoU token, four mask tokens, the point and a padding token."""
    g = points.graph
    centred = ((points + 0.5) * (2 / IMAGE_SIDE) - 1.0).reshape(0, 2, 1)
    # Not a matrix product: TF32 on a GPU would round the coordinates to ten bits.
    angles = centred.take([0], axis=1) * frequencies[0] + centred.take([1], axis=1) * frequencies[1]
    point = g.Concat(g.Sin(angles), g.Cos(angles), axis=2)
    learned = [
        decoder["iou_token.weight"],
        decoder["mask_tokens.weight"],
        encoder["point_embeddings.1.weight"],
        encoder["not_a_point_embed.weight"],
    ]
    return g.Pad(point, [0, 5, 0, 0, 1, 0]) + np.concatenate(learned)


def _linear(x: Tensor, layer: Checkpoint, scale: float = 1) -> Tensor:
    return x @ (layer.weight.T * scale) + layer.bias * scale


def _norm(x: Tensor, norm: Checkpoint) -> Tensor:
    return x.graph.LayerNormalization(x, norm.weight, norm.bias, epsilon=EPSILON)


def _mlp(x: Tensor, mlp: Checkpoint) -> Tensor:
    for index in range(2):
        x = x.graph.Relu(_linear(x, mlp / f"layers.{index}"))
    return _linear(x, mlp / "layers.2")


def _heads(tokens: Tensor, projection: Checkpoint, scaled: bool = False) -> Tensor:
    """[prompts, tokens, 256] -> [prompts, 8, tokens, head size]"""
    size = len(projection.bias) // HEADS
    projected = _linear(tokens, projection, size**-0.5 if scaled else 1)
    return projected.reshape(0, 0, HEADS, size).transpose(0, 2, 1, 3)


def _join_heads(heads: Tensor, attention: Checkpoint) -> Tensor:
    return _linear(heads.transpose(0, 2, 1, 3).reshape(0, 0, -1), attention / "out_proj")


def _self_attention(placed: Tensor, tokens: Tensor, attention: Checkpoint) -> Tensor:
    q, k = _heads(placed, attention / "q_proj", scaled=True), _heads(placed, attention / "k_proj")
    weights = q.graph.Softmax(q @ k.transpose(0, 1, 3, 2))
    return _join_heads(weights @ _heads(tokens, attention / "v_proj"), attention)


def _look_at(image: ImageState, placed: Tensor, count: int, attention: Checkpoint) -> Tensor:
    """Token-to-image attention."""
    q = _heads(placed, attention / "q_proj", scaled=True)
    weights = q.graph.Softmax(image.scores(q, count, attention / "k_proj"))
    return _join_heads(image.average(weights, count, attention / "v_proj"), attention)


def _update_image(
    image: ImageState, placed: Tensor, tokens: Tensor, layer: Checkpoint
) -> ImageState:
    """Image-to-token attention, and the norm after it."""
    g, attention = tokens.graph, layer / "cross_attn_image_to_token"
    k = _heads(placed, attention / "k_proj", scaled=True)
    scores = image.scores(k, PROMPT_TOKENS, attention / "q_proj").reshape(-1, PROMPT_TOKENS, TOKENS)
    # A softmax over the 7 tokens, spelled out: the operator is slow on any axis but the last.
    weights = g.Exp(scores - scores.max(1, keepdims=True))
    weights = weights * g.Reciprocal(np.ones((1, PROMPT_TOKENS)) @ weights)
    weights = weights.reshape(-1, HEADS * PROMPT_TOKENS, TOKENS)
    values = _heads(tokens, attention / "v_proj")
    return image.add_and_norm(weights, values, attention / "out_proj", layer / "norm4")

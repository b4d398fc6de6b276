"""The mask decoder, cut into three graphs by how often each must run.

context   once an image      embedding -> tables
decoder   for every prompt   tables, points -> predicted IoUs, and the state that masks come from
upscaler  for good prompts   that state -> logits
"""

from collections.abc import Sequence

import numpy as np

from sameval_exporter.decoding.heads import HEADS
from sameval_exporter.decoding.image_state import EPSILON, ImageState, Update
from sameval_exporter.decoding.prompts import grid_position
from sameval_exporter.decoding.upscaler import write_upscaler_inputs
from sameval_exporter.weights import CHANNELS, TOKENS, Weights
from sameval_models.graph import Graph, Tensor


def write_decoder(
    context: Graph, points: Tensor, weights: Weights, masks: Sequence[int], tiles: int
) -> None:
    """points: [prompts, n, 256] tokens -> iou: [prompts, masks], and the state.

    `masks` are those to predict, of the model's four.
    """
    g, encoder, decoder = points.graph, weights / "prompt_encoder", weights / "mask_decoder"
    transformer = decoder / "transformer"
    embedding = context.input("embedding", [TOKENS, CHANNELS]).reshape(tiles, -1, CHANNELS)
    position = grid_position(encoder).reshape(tiles, -1, CHANNELS)
    image = ImageState(embedding, encoder["no_mask_embed.weight"][0], position)

    is_sam2 = "obj_score_token.weight" in decoder
    names = ["obj_score_token", "iou_token"] if is_sam2 else ["iou_token"]
    learned = np.concatenate([decoder[f"{name}.weight"] for name in [*names, "mask_tokens"]])
    each_prompt = g.Concat(g.Shape(points, end=1), [1, 1], axis=0)
    tokens = prompt = g.Concat(g.Expand(learned, each_prompt), points, axis=1)

    update = None
    for index in range(2):
        layer = transformer / f"layers.{index}"
        if index == 0:
            tokens = _self_attention(tokens, tokens, layer / "self_attn")
        else:
            tokens = tokens + _self_attention(tokens + prompt, tokens, layer / "self_attn")
        tokens = _norm(tokens, layer / "norm1")
        attention = layer / "cross_attn_token_to_image"
        image, seen = _look_at(image, update, tokens + prompt, attention)
        tokens = _norm(tokens + seen, layer / "norm2")
        hidden = g.Relu(_linear(tokens, layer / "mlp.lin1"))
        tokens = _norm(tokens + _linear(hidden, layer / "mlp.lin2"), layer / "norm3")
        update = _update(tokens + prompt, tokens, layer, is_last=index == 1)

    # Only the IoU token and the tokens of those masks are read from here on.
    read = [len(names) - 1, *(len(names) + mask for mask in masks)]
    tokens, prompt = tokens.take(read, axis=1), prompt.take(read, axis=1)
    image, seen = _look_at(
        image, update, tokens + prompt, transformer / "final_attn_token_to_image"
    )
    tokens = _norm(tokens + seen, transformer / "norm_final_attn")

    iou = _mlp(tokens.take(0, axis=1), decoder / "iou_prediction_head").take(masks, axis=1)
    g.output("iou", g.Sigmoid(iou) if is_sam2 else iou, ["prompts", len(masks)])
    filters = [
        _mlp(tokens.take([place], axis=1), decoder / f"output_hypernetworks_mlps.{mask}")
        for place, mask in enumerate(masks, 1)
    ]
    write_upscaler_inputs(image, filters, decoder)


def _linear(x: Tensor, layer: Weights, scale: float = 1) -> Tensor:
    return x @ (layer.weight.T * scale) + layer.bias * scale


def _norm(x: Tensor, norm: Weights) -> Tensor:
    return x.graph.LayerNormalization(x, norm.weight, norm.bias, epsilon=EPSILON)


def _mlp(x: Tensor, mlp: Weights) -> Tensor:
    for index in range(2):
        x = x.graph.Relu(_linear(x, mlp / f"layers.{index}"))
    return _linear(x, mlp / "layers.2")


def _heads(tokens: Tensor, projection: Weights, scaled: bool = False) -> Tensor:
    """[prompts, tokens, 256] -> [8, prompts, tokens, head size]"""
    size = len(projection.bias) // HEADS
    projected = _linear(tokens, projection, size**-0.5 if scaled else 1)
    return projected.reshape(0, 0, HEADS, size).transpose(2, 0, 1, 3)


def _join_heads(heads: Tensor, attention: Weights) -> Tensor:
    return _linear(heads.transpose(1, 2, 0, 3).reshape(0, 0, -1), attention / "out_proj")


def _self_attention(placed: Tensor, tokens: Tensor, attention: Weights) -> Tensor:
    q, k = _heads(placed, attention / "q_proj", scaled=True), _heads(placed, attention / "k_proj")
    weights = q.graph.Softmax(q @ k.transpose(0, 1, 3, 2))
    return _join_heads(weights @ _heads(tokens, attention / "v_proj"), attention)


def _look_at(
    image: ImageState, update: Update | None, placed: Tensor, attention: Weights
) -> tuple[ImageState, Tensor]:
    """Token-to-image attention, in the same pass over the image as the update before it."""
    image, seen = image.attend(update, _heads(placed, attention / "q_proj", scaled=True), attention)
    return image, _join_heads(seen, attention)


def _update(placed: Tensor, tokens: Tensor, layer: Weights, is_last: bool) -> Update:
    attention = layer / "cross_attn_image_to_token"
    keys = _heads(placed, attention / "k_proj", scaled=True)
    return Update(keys, _heads(tokens, attention / "v_proj"), attention, layer / "norm4", is_last)

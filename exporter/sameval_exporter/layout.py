"""The names and shapes of SAM's weights, as Meta's checkpoints have them."""

from dataclasses import dataclass

from sameval_models.exported import GRID

PATCH = 16
TOKENS = GRID * GRID
WINDOW = 14
CHANNELS = 256
"""The width of the embedding and of the decoder."""


@dataclass(frozen=True)
class Architecture:
    """All that differs between SAM models: the encoder's sizes."""

    width: int
    head_size: int
    spans: tuple[int, ...]
    """For each block, the side of the square that it attends over: WINDOW or GRID."""


def weight_shapes(architecture: Architecture) -> dict[str, tuple[int, ...]]:
    """Every weight that point prompts need."""
    shapes: dict[str, tuple[int, ...]] = {}

    def layer(name: str, outputs: int, *inputs: int) -> None:
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = (outputs, *inputs), (outputs,)

    def attention(name: str, inner: int) -> None:
        for part in "qkv":
            layer(f"{name}.{part}_proj", inner, CHANNELS)
        layer(f"{name}.out_proj", CHANNELS, inner)

    def mlp(name: str, outputs: int) -> None:
        for index, size in enumerate([CHANNELS, CHANNELS, outputs]):
            layer(f"{name}.layers.{index}", size, CHANNELS)

    width = architecture.width
    shapes["image_encoder.pos_embed"] = (1, GRID, GRID, width)
    layer("image_encoder.patch_embed.proj", width, 3, PATCH, PATCH)
    for index, span in enumerate(architecture.spans):
        block = f"image_encoder.blocks.{index}"
        layer(f"{block}.norm1", width)
        layer(f"{block}.attn.qkv", 3 * width, width)
        layer(f"{block}.attn.proj", width, width)
        layer(f"{block}.norm2", width)
        layer(f"{block}.mlp.lin1", 4 * width, width)
        layer(f"{block}.mlp.lin2", width, 4 * width)
        for axis in "hw":
            shapes[f"{block}.attn.rel_pos_{axis}"] = (2 * span - 1, architecture.head_size)
    shapes["image_encoder.neck.0.weight"] = (CHANNELS, width, 1, 1)
    shapes["image_encoder.neck.2.weight"] = (CHANNELS, CHANNELS, 3, 3)
    layer("image_encoder.neck.1", CHANNELS)
    layer("image_encoder.neck.3", CHANNELS)

    shapes["prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"] = (2, CHANNELS // 2)
    for token in ("point_embeddings.1", "not_a_point_embed", "no_mask_embed"):
        shapes[f"prompt_encoder.{token}.weight"] = (1, CHANNELS)

    shapes["mask_decoder.iou_token.weight"] = (1, CHANNELS)
    shapes["mask_decoder.mask_tokens.weight"] = (4, CHANNELS)
    for index in range(2):
        block = f"mask_decoder.transformer.layers.{index}"
        attention(f"{block}.self_attn", CHANNELS)
        attention(f"{block}.cross_attn_token_to_image", CHANNELS // 2)
        attention(f"{block}.cross_attn_image_to_token", CHANNELS // 2)
        layer(f"{block}.mlp.lin1", 2048, CHANNELS)
        layer(f"{block}.mlp.lin2", CHANNELS, 2048)
        for norm in range(1, 5):
            layer(f"{block}.norm{norm}", CHANNELS)
    attention("mask_decoder.transformer.final_attn_token_to_image", CHANNELS // 2)
    layer("mask_decoder.transformer.norm_final_attn", CHANNELS)
    for index, inputs, outputs in [(0, CHANNELS, 64), (3, 64, 32)]:
        shapes[f"mask_decoder.output_upscaling.{index}.weight"] = (inputs, outputs, 2, 2)
        shapes[f"mask_decoder.output_upscaling.{index}.bias"] = (outputs,)
    layer("mask_decoder.output_upscaling.1", 64)
    for index in range(4):
        mlp(f"mask_decoder.output_hypernetworks_mlps.{index}", 32)
    mlp("mask_decoder.iou_prediction_head", 4)
    return shapes

"""The names and shapes of the prompt encoder's and the mask decoder's weights."""

from sameval_exporter.weights import CHANNELS, Shapes


def decoder_shapes() -> Shapes:
    shapes = Shapes()

    def attention(name: str, inner: int) -> None:
        for part in "qkv":
            shapes.add_layer(f"{name}.{part}_proj", inner, CHANNELS)
        shapes.add_layer(f"{name}.out_proj", CHANNELS, inner)

    def mlp(name: str, outputs: int) -> None:
        for index, size in enumerate([CHANNELS, CHANNELS, outputs]):
            shapes.add_layer(f"{name}.layers.{index}", size, CHANNELS)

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
        shapes.add_layer(f"{block}.mlp.lin1", 2048, CHANNELS)
        shapes.add_layer(f"{block}.mlp.lin2", CHANNELS, 2048)
        for norm in range(1, 5):
            shapes.add_layer(f"{block}.norm{norm}", CHANNELS)
    attention("mask_decoder.transformer.final_attn_token_to_image", CHANNELS // 2)
    shapes.add_layer("mask_decoder.transformer.norm_final_attn", CHANNELS)
    for index, inputs, outputs in [(0, CHANNELS, 64), (3, 64, 32)]:
        shapes[f"mask_decoder.output_upscaling.{index}.weight"] = (inputs, outputs, 2, 2)
        shapes[f"mask_decoder.output_upscaling.{index}.bias"] = (outputs,)
    shapes.add_layer("mask_decoder.output_upscaling.1", 64)
    for index in range(4):
        mlp(f"mask_decoder.output_hypernetworks_mlps.{index}", 32)
    mlp("mask_decoder.iou_prediction_head", 4)

    for label in (0, 2, 3):
        shapes[f"prompt_encoder.point_embeddings.{label}.weight"] = (1, CHANNELS)
    for index, shape in {0: (4, 1, 2, 2), 1: (4,), 3: (16, 4, 2, 2), 4: (16,)}.items():
        shapes.add_layer(f"prompt_encoder.mask_downscaling.{index}", *shape)
    shapes.add_layer("prompt_encoder.mask_downscaling.6", CHANNELS, 16, 1, 1)
    return shapes

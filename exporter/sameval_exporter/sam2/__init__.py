"""SAM 2 and 2.1 on single images. Their encoder is Hiera, with a feature pyramid."""

from dataclasses import dataclass
from typing import ClassVar, Self

from sameval_exporter.decoding.shapes import decoder_shapes
from sameval_exporter.layers import Layers
from sameval_exporter.sam2.encoder import Block, write_encoder
from sameval_exporter.weights import CHANNELS, Shapes, Weights
from sameval_models.families import SAM2, Family


@dataclass(frozen=True)
class _Config:
    """What Meta's configuration files say, and no weight's shape does."""

    depths: tuple[int, ...]
    heads: int
    spans: tuple[int, ...]
    global_blocks: tuple[int, ...]
    position_side: int = 7


_CONFIGS = {
    sum(config.depths): config
    for config in [
        _Config((1, 2, 7, 2), 1, (8, 4, 14, 7), (5, 7, 9)),
        _Config((1, 2, 11, 2), 1, (8, 4, 14, 7), (7, 10, 13)),
        _Config((2, 3, 16, 3), 2, (8, 4, 14, 7), (12, 16, 20), position_side=14),
        _Config((2, 6, 36, 4), 2, (8, 4, 16, 8), (23, 33, 43)),
    ]
}


@dataclass(frozen=True)
class Hiera:
    family: ClassVar[Family] = SAM2
    unused: ClassVar[str] = (
        r"memory_|maskmem_|mask_downsample|no_mem(ory)?_pos|no_obj|obj_ptr|object_pointer"
        r"|occlusion_|temporal_|mask_decoder\.pred_obj_score_head"
    )

    width: int
    """Of the first stage. Each later one doubles it, and halves the grid's side."""
    depth: int

    @classmethod
    def of(cls, shapes: Shapes) -> Self | None:
        depth = 0
        while f"image_encoder.trunk.blocks.{depth}.norm1.weight" in shapes:
            depth += 1
        if depth not in _CONFIGS or "image_encoder.trunk.pos_embed_window" not in shapes:
            return None
        return cls(shapes["image_encoder.trunk.blocks.0.norm1.weight"][0], depth)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.depth

    def blocks(self) -> list[Block]:
        config = _CONFIGS[self.depth]
        blocks: list[Block] = []
        for stage, depth in enumerate(config.depths):
            for place in range(depth):
                pools = stage > 0 and place == 0
                input_stage = stage - 1 if pools else stage
                side = 256 >> input_stage
                span = side if len(blocks) in config.global_blocks else config.spans[input_stage]
                width, heads = self.width << stage, config.heads << stage
                blocks.append(Block(stage, side, span, width, heads, pools))
        return blocks

    def shapes(self) -> Shapes:
        shapes, width, trunk = Shapes(), self.width, "image_encoder.trunk"
        side = _CONFIGS[self.depth].position_side
        shapes[f"{trunk}.pos_embed"] = (1, width, side, side)
        shapes[f"{trunk}.pos_embed_window"] = (1, width, 8, 8)
        shapes.add_layer(f"{trunk}.patch_embed.proj", width, 3, 7, 7)
        for index, block in enumerate(self.blocks()):
            inputs = block.width // 2 if block.pools else block.width
            shapes.add_block(f"{trunk}.blocks.{index}", inputs, block.width)
            if block.pools:
                shapes.add_layer(f"{trunk}.blocks.{index}.proj", block.width, inputs)
        for stage in range(4):
            name = f"image_encoder.neck.convs.{3 - stage}.conv"
            shapes.add_layer(name, CHANNELS, width << stage, 1, 1)
        shapes["no_mem_embed"] = (1, 1, CHANNELS)
        shapes.update(decoder_shapes())
        shapes["mask_decoder.obj_score_token.weight"] = (1, CHANNELS)
        shapes.add_layer("mask_decoder.conv_s0", 32, CHANNELS, 1, 1)
        shapes.add_layer("mask_decoder.conv_s1", 64, CHANNELS, 1, 1)
        return shapes

    def write_encoder(self, layers: Layers, weights: Weights) -> None:
        write_encoder(layers, weights, self.blocks())

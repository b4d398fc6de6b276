"""SAM, whose encoder is a ViT."""

from dataclasses import dataclass
from typing import ClassVar, Self

from sameval_exporter.decoding.shapes import decoder_shapes
from sameval_exporter.layers import Layers
from sameval_exporter.sam1.encoder import PATCH, write_encoder
from sameval_exporter.weights import CHANNELS, Shapes, Weights
from sameval_models.exported import GRID
from sameval_models.families import SAM1, Family

WINDOW = 14


@dataclass(frozen=True)
class Vit:
    family: ClassVar[Family] = SAM1
    unused: ClassVar[str] = r"pixel_(mean|std)"

    width: int
    head_size: int
    spans: tuple[int, ...]
    """For each block, the side of the square that it attends over: WINDOW or GRID."""

    @classmethod
    def of(cls, shapes: Shapes) -> Self | None:
        tables: list[tuple[int, ...]] = []
        while shape := shapes.get(f"image_encoder.blocks.{len(tables)}.attn.rel_pos_h"):
            tables.append(shape)
        if not tables or "image_encoder.pos_embed" not in shapes:
            return None
        spans = tuple(GRID if shape[0] == 2 * GRID - 1 else WINDOW for shape in tables)
        return cls(shapes["image_encoder.pos_embed"][-1], tables[0][-1], spans)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, len(self.spans)

    def shapes(self) -> Shapes:
        shapes, width = Shapes(), self.width
        shapes["image_encoder.pos_embed"] = (1, GRID, GRID, width)
        shapes.add_layer("image_encoder.patch_embed.proj", width, 3, PATCH, PATCH)
        for index, span in enumerate(self.spans):
            block = f"image_encoder.blocks.{index}"
            shapes.add_block(block, width, width)
            for axis in "hw":
                shapes[f"{block}.attn.rel_pos_{axis}"] = (2 * span - 1, self.head_size)
        shapes["image_encoder.neck.0.weight"] = (CHANNELS, width, 1, 1)
        shapes["image_encoder.neck.2.weight"] = (CHANNELS, CHANNELS, 3, 3)
        shapes.add_layer("image_encoder.neck.1", CHANNELS)
        shapes.add_layer("image_encoder.neck.3", CHANNELS)
        shapes.update(decoder_shapes())
        return shapes

    def write_encoder(self, layers: Layers, weights: Weights) -> None:
        write_encoder(layers, weights / "image_encoder", self.width, self.head_size, self.spans)

"""Opening a checkpoint, and refusing it unless it is SAM or SAM 2 and nothing more."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sameval_exporter.architecture import Architecture
from sameval_exporter.checkpoints.files import read_tensors
from sameval_exporter.checkpoints.names import model_tensors
from sameval_exporter.sam1 import Vit
from sameval_exporter.sam2 import Hiera
from sameval_exporter.weights import Shapes, Stored, Weights
from sameval_models.errors import SamevalError, refuse

ARCHITECTURES: list[type[Architecture]] = [Vit, Hiera]
_SUPPORTED = (
    "sameval supports SAM (vit_b, vit_l, vit_h), SAM 2 and SAM 2.1, and no relatives such as "
    "HQ-SAM or MobileSAM"
)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    tensors: dict[str, Stored]

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (tensors := model_tensors(read_tensors(path), path)):
            raise SamevalError(
                f"{path} holds no state dict of a SAM (save `model.state_dict()`). {_SUPPORTED}."
            )
        return cls(path, tensors)

    @property
    def has_encoder(self) -> bool:
        return any(name.startswith("image_encoder.") for name in self.tensors)

    def over(self, base: Self) -> Self:
        """With the parts of `base` that it lacks. A part that it has must be whole."""
        own = {name.partition(".")[0] for name in self.tensors}
        rest = {k: v for k, v in base.tensors.items() if k.partition(".")[0] not in own}
        return type(self)(self.path, rest | self.tensors)

    def checked(self) -> tuple[Architecture, Weights]:
        shapes = Shapes({name: tensor.shape for name, tensor in self.tensors.items()})
        architecture = next(filter(None, (kind.of(shapes) for kind in ARCHITECTURES)), None)
        if architecture is None:
            raise SamevalError(f"{self.path} has an unknown image encoder. {_SUPPORTED}.")
        wanted = architecture.shapes()
        # An adapter's weights would be dropped without a word, so unknown names are faults too.
        problems = [
            f"{name} is no part of SAM (merge adapters first)"
            for name in shapes
            if name not in wanted and not re.match(architecture.unused, name)
        ]
        problems += [
            f"{name} should have shape {shape}, and is {shapes.get(name, 'missing')}"
            for name, shape in wanted.items()
            if shapes.get(name) != shape
        ]
        refuse(problems, f"{self.path} is not a plain SAM checkpoint. {_SUPPORTED}")
        return architecture, Weights(self.tensors)

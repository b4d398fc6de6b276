"""Loading an exported SAM, and running its graphs."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from sameval.inference.runtime import Device, Session, Value, choose_device
from sameval.options import PathName
from sameval_models.catalog import CATALOG, DEFAULT_MODEL
from sameval_models.errors import SamevalError
from sameval_models.exported import IMAGE_SIDE, ExportedModel, Variant, graph_file
from sameval_models.graph import Graph

PRECISIONS = ("fp32", "fp16")
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Batching:
    """How work is cut up: small pieces stay in a core's cache, and large ones fill a GPU."""

    points: int
    """Prompts in one call of the decoder."""
    upscaled: int
    """Prompts in one call of the upscaler."""
    measured: int
    """Candidates measured ahead of the NMS that may make them needless."""
    pixels: int
    """Pixels resized in one call."""
    images: int
    """Images in flight, so that reading and filtering one overlaps with the GPU's work."""


ON_CPU = Batching(points=4, upscaled=1, measured=32, pixels=2**21, images=1)
ON_CUDA = Batching(points=64, upscaled=32, measured=512, pixels=2**25, images=2)


def batching_for(device: Device) -> Batching:
    return ON_CUDA if device.is_cuda else ON_CPU


def export(
    model: PathName | None = None,
    *,
    checkpoint: PathName | None = None,
    output: PathName | None = None,
) -> ExportedModel:
    """Export the model of that name, or `checkpoint`, to `output` or the cache."""
    import sameval_exporter

    name = DEFAULT_MODEL if model == "default" else model  # As Meta's script allows.
    return sameval_exporter.export(
        None if name is None else str(name),
        checkpoint=None if checkpoint is None else Path(checkpoint),
        output=None if output is None else Path(output),
    )


def find_model(model: PathName | None = None, checkpoint: PathName | None = None) -> ExportedModel:
    """The verified export that a name, a folder or a checkpoint stands for, made if need be."""
    if model is None or model in (*CATALOG, "default"):
        return export(model, checkpoint=checkpoint)
    if not Path(model).is_dir():
        raise SamevalError(f"--model must be {', '.join(CATALOG)} or a folder, not {model}.")
    if checkpoint is not None:
        raise SamevalError("Give either a folder as --model or a --checkpoint, not both.")
    exported = ExportedModel.open(Path(model))
    exported.verify()
    return exported


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise SamevalError(f"--precision must be {' or '.join(PRECISIONS)}, not {precision!r}.")


def resized_size(height: int, width: int) -> tuple[int, int]:
    """(height, width) of the image as the encoder sees it."""
    scale = IMAGE_SIDE / max(height, width)
    return max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))


class Model:
    """SAM's graphs on a device. `load_model` makes one."""

    def __init__(self, exported: ExportedModel, device: Device, precision: str = "fp32") -> None:
        check_precision(precision)
        self.exported, self.device, self.precision = exported, device, precision
        self.batching = batching_for(device)
        half: Variant = "fp16" if precision == "fp16" else None
        own: Variant = None if device.is_cuda else "cpu"

        def load(file: str, alone: bool = False) -> Session:
            planned = not (alone or device.is_cuda)
            path = exported.folder / file
            return Session(path, device, alone=alone, planned=planned, tf32=bool(half))

        self.encoder = load(graph_file("encoder", half or own), alone=True)
        self.context = load(graph_file("context"), alone=True)
        self.decoder = load(graph_file("decoder"))
        self.upscaler = load(graph_file("upscaler", half))
        self._threads = ThreadPoolExecutor(1 if device.is_cuda else device.threads)
        self.session_of: Callable[[Callable[[], Graph]], Session] = functools.cache(
            lambda write: Session(write().serialize(), device)
        )

    def encode(
        self, image: np.ndarray, fetch: Iterable[str] = (), keep: Iterable[str] = ()
    ) -> dict[str, Value]:
        """Run the encoder on uint8 [height, width, 3] of any size."""
        height, width = resized_size(*image.shape[:2])
        # Pillow's filter, on 8-bit pixels, is Meta's. OpenCV's gives other masks.
        resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        return self.encoder.run({"image": np.array(resized)}, fetch, keep)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
        """Apply `work` in order: an item to a core on the CPU, which beats splitting operators."""
        return map(work, items) if self.device.is_cuda else self._threads.map(work, items)


def load_model(
    model: PathName | None = None,
    *,
    checkpoint: PathName | None = None,
    device: str = "auto",
    precision: str = "fp32",
) -> Model:
    """Load vit_b, vit_l, vit_h (the default) or an exported folder, exporting on first use."""
    check_precision(precision)
    chosen = choose_device(device)
    return Model(find_model(model, checkpoint), chosen, precision)

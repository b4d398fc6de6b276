"""Reading a checkpoint, under Meta's names or the hub's, one weight at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open

from sameval_exporter.layout import WINDOW, Architecture, weight_shapes
from sameval_models.errors import SamevalError, refuse
from sameval_models.exported import GRID

_GAUSSIAN = "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"
_HUB_TO_META = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"layer_norm", "norm"),
    (r"(mlps\.\d|iou_prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"^(shared_image_embedding|prompt_encoder\.shared_embedding)\..*", _GAUSSIAN),
]
_UNUSED = re.compile(r"prompt_encoder\.(mask_downscaling|point_embeddings)\.|pixel_(mean|std)")
_WRAPPER = re.compile(r"^((module|model|sam|_orig_mod)\.)+")

Shapes = dict[str, tuple[int, ...]]
Reader = Callable[[str], np.ndarray]


@dataclass(frozen=True)
class Checkpoint:
    """Weights by Meta's names. `(checkpoint / "mask_decoder")["iou_token.weight"]` reads one."""

    architecture: Architecture
    names: dict[str, str]
    """The name in the file, for each of Meta's."""
    read: Reader
    prefix: str = ""

    def __truediv__(self, part: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{part}.")

    def __getitem__(self, name: str) -> np.ndarray:
        weight = self.read(self.names[self.prefix + name]).astype(np.float32, copy=False)
        if not np.isfinite(weight).all():
            raise SamevalError(f"--checkpoint: {self.prefix + name} holds NaN or infinity.")
        return weight

    @property
    def weight(self) -> np.ndarray:
        return self["weight"]

    @property
    def bias(self) -> np.ndarray:
        return self["bias"]


def open_checkpoint(path: Path) -> Checkpoint:
    """Open a checkpoint, and refuse it unless it is SAM and nothing more."""
    reader = _read_pth if path.suffix.lower() in (".pth", ".pt") else _read_safetensors
    stored, read = reader(path)
    from_hub = any("vision_encoder." in name for name in stored)
    names = {_meta_name(name, from_hub): name for name in stored}
    shapes = {name: stored[original] for name, original in names.items()}
    architecture = _architecture(shapes, path)
    wanted = weight_shapes(architecture)
    # An adapter's weights would be dropped without a word, so unknown names are faults too.
    unknown = [name for name in shapes if name not in wanted and not _UNUSED.match(name)]
    problems = [f"{name} is no part of SAM (merge adapters first)" for name in unknown] + [
        f"{name} should have shape {shape}, and is {shapes.get(name, 'missing')}"
        for name, shape in wanted.items()
        if shapes.get(name) != shape
    ]
    refuse(problems, f"{path} is not a plain SAM checkpoint")
    return Checkpoint(architecture, names, read)


def _meta_name(name: str, from_hub: bool) -> str:
    name = _WRAPPER.sub("", name)
    for pattern, replacement in _HUB_TO_META if from_hub else []:
        name = re.sub(pattern, replacement, name)
    return name


def _architecture(shapes: Shapes, path: Path) -> Architecture:
    tables: list[tuple[int, ...]] = []
    while shape := shapes.get(f"image_encoder.blocks.{len(tables)}.attn.rel_pos_h"):
        tables.append(shape)
    if not tables or "image_encoder.pos_embed" not in shapes:
        raise SamevalError(f"{path} is not a SAM checkpoint: it has no image encoder.")
    spans = tuple(GRID if shape[0] == 2 * GRID - 1 else WINDOW for shape in tables)
    return Architecture(shapes["image_encoder.pos_embed"][-1], tables[0][-1], spans)


def _read_safetensors(path: Path) -> tuple[Shapes, Reader]:
    def read(name: str) -> np.ndarray:
        # Opened anew each time, or the whole file would end up mapped into memory.
        with safe_open(path, "numpy") as file:
            return file.get_tensor(name)

    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: tuple(file.get_slice(name).get_shape()) for name in names}, read
    except SafetensorError as error:
        raise SamevalError(f"{path} is not a readable safetensors file ({error}).") from error


def _read_pth(path: Path) -> tuple[Shapes, Reader]:
    try:
        import torch
    except ImportError:
        raise SamevalError(
            f"Reading {path} needs PyTorch: install sameval with its `pth` extra."
        ) from None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        state = state.get("state_dict", state.get("model", state))
        shapes = {name: tuple(tensor.shape) for name, tensor in state.items()}
    except Exception as error:  # Unpickling can raise anything.
        raise SamevalError(f"{path} is not a readable PyTorch state dict ({error}).") from error
    return shapes, lambda name: state[name].detach().float().numpy()

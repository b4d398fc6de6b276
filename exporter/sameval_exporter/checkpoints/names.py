"""Finding the model among a file's tensors, and giving them the names that the exporter uses.

Those are the names of Meta's SAM, and of Meta's SAM 2 for the parts that SAM lacks.
"""

import re
from pathlib import Path

from sameval_exporter.weights import Stored
from sameval_models.errors import SamevalError

_PART = re.compile(r"(?<![^.])((image|vision)_encoder|(sam_)?(prompt_encoder|mask_decoder))\.")
_BARE_DECODER = re.compile(r"(?<![^.])iou_token\.weight$")
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
"""What `DataParallel` and `torch.compile` add, at any depth."""

_GAUSSIAN = "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"
_FROM_HUB = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder\.backbone", "image_encoder.trunk"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.convs\.(\d)", r"neck.convs.\1.conv"),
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
    (r"\.o_proj\.", ".out_proj."),
    (r"mlp\.proj_in", "mlp.lin1"),
    (r"mlp\.proj_out", "mlp.lin2"),
    (r"(mlps\.\d|iou_prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"^no_memory_embedding", "no_mem_embed"),
    (r"^(shared_image_embedding|prompt_encoder\.shared_embedding)\..*", _GAUSSIAN),
]
_FROM_META = [
    (r"^sam_", ""),
    (r"\.mlp\.layers\.0", ".mlp.lin1"),
    (r"\.mlp\.layers\.1", ".mlp.lin2"),
]


def model_tensors(dictionaries: list[dict[str, Stored]], path: Path) -> dict[str, Stored]:
    """The tensors of the dictionaries that hold parts of the model, without any wrapper's key."""
    dictionaries = [{_WRAPPERS.sub("", k): v for k, v in d.items()} for d in dictionaries]
    for pattern, part in [(_PART, ""), (_BARE_DECODER, "mask_decoder.")]:
        holders = [tensors for tensors in dictionaries if any(map(pattern.search, tensors))]
        tensors = {name: tensor for holder in holders for name, tensor in holder.items()}
        prefixes = {name[: found.start()] for name in tensors if (found := pattern.search(name))}
        if len(prefixes) > 1:
            keys = " and ".join(repr(prefix.rstrip(".")) for prefix in sorted(prefixes))
            raise SamevalError(f"{path} holds several models, under {keys}. Save only one of them.")
        for prefix in prefixes:
            return _renamed({part + name.removeprefix(prefix): t for name, t in tensors.items()})
    return {}


def _renamed(tensors: dict[str, Stored]) -> dict[str, Stored]:
    from_hub = any(re.search(r"^vision_encoder\.|upscale_conv1", name) for name in tensors)
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in _FROM_HUB if from_hub else _FROM_META:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    if joined := renamed.pop("prompt_encoder.point_embeddings.weight", None):
        for label in range(joined.shape[0]):
            renamed[f"prompt_encoder.point_embeddings.{label}.weight"] = _row(joined, label)
    return renamed


def _row(tensor: Stored, index: int) -> Stored:
    return Stored((1, *tensor.shape[1:]), lambda: tensor.read()[index : index + 1])

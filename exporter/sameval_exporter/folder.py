"""Fetching weights and writing the folder of an exported model."""

import logging
from pathlib import Path

from sameval_exporter.checkpoint import Checkpoint, open_checkpoint
from sameval_exporter.decoder import write_decoder
from sameval_exporter.encoder import write_encoder
from sameval_exporter.upscaler import write_upscaler
from sameval_models.catalog import CATALOG, DEFAULT_MODEL, Published, cached_model
from sameval_models.errors import SamevalError
from sameval_models.exported import MANIFEST, WEIGHTS, ExportedModel, Manifest, Variant, graph_file
from sameval_models.graph import Graph, WeightFile
from sameval_models.storage import locked, sha256, write_whole

_UNFINISHED = ".unfinished"
"""Marks a folder whose files are an export's own, and so may be replaced."""

log = logging.getLogger("sameval")


def export(
    name: str | None = None, *, checkpoint: Path | None = None, output: Path | None = None
) -> ExportedModel:
    """Export a published model, or `checkpoint`, to `output` or the cache.

    A whole export of the same weights is left as it is, and a damaged one is mended.
    """
    if name is not None and name not in CATALOG:
        raise SamevalError(f"Unknown model {name!r}: choose from {', '.join(CATALOG)}.")
    if checkpoint is None:
        name = name or DEFAULT_MODEL
        published = CATALOG[name]
        identity, source = published.sha256, f"{published.repository}@{published.revision}"
        folder = output or cached_model(name)
    elif checkpoint.is_file():
        identity, source = sha256(checkpoint), checkpoint.name
        folder = output or cached_model(f"checkpoint-{identity[:16]}")
    else:
        raise SamevalError(f"--checkpoint: {checkpoint} is not a file.")

    if not (model := _finished(folder, identity)):
        weights = open_checkpoint(checkpoint) if checkpoint else None
        with locked(folder, wait=True):
            if not (model := _finished(folder, identity)):
                _claim(folder)
                log.info("Exporting %s to %s", source, folder)
                weights = weights or open_checkpoint(download(published))
                model = _write(folder, weights, source, identity)
    if name and model.manifest.architecture != name:
        raise SamevalError(f"--checkpoint: {source} is {model.manifest.architecture}, not {name}.")
    return model


def download(published: Published) -> Path:
    """The pinned weights, from the hub or its cache, with their hash checked."""
    from huggingface_hub import hf_hub_download

    try:
        file = hf_hub_download(
            published.repository, "model.safetensors", revision=published.revision
        )
    except Exception as error:  # The hub's errors share no base across its releases.
        raise SamevalError(
            f"Cannot download {published.repository}: {error}\n"
            "Without a network, give --checkpoint, or a folder exported elsewhere as --model."
        ) from error
    path = Path(file)
    if sha256(path) != published.sha256:
        raise SamevalError(f"{path.resolve()} has the wrong hash. Delete it and try again.")
    return path


def _finished(folder: Path, identity: str) -> ExportedModel | None:
    if not (folder / MANIFEST).exists():
        return None
    model = ExportedModel.open(folder)
    if model.manifest.sha256 != identity:
        raise SamevalError(
            f"{folder} holds another model ({model.manifest.source}). Choose another --output."
        )
    return None if model.damaged_files() else model


def _claim(folder: Path) -> None:
    ours = (folder / MANIFEST).exists() or (folder / _UNFINISHED).exists()
    if not ours and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise SamevalError(f"--output: {folder} holds other files. Choose an empty folder.")
    if (folder / MANIFEST).exists():
        damaged = ExportedModel.open(folder).damaged_files()
        log.warning("Missing or damaged: %s", ", ".join(map(str, damaged)))
    (folder / _UNFINISHED).touch()
    (folder / MANIFEST).unlink(missing_ok=True)
    (folder / WEIGHTS).unlink(missing_ok=True)  # Not overwritten: a process may have it mapped.


def _write(folder: Path, checkpoint: Checkpoint, source: str, identity: str) -> ExportedModel:
    try:
        with (folder / WEIGHTS).open("wb") as file:
            graphs = _graphs(checkpoint, WeightFile(file))
    except OSError as error:
        raise SamevalError(f"Cannot write {folder / WEIGHTS}: {error.strerror}.") from error
    for name, graph in graphs.items():
        write_whole(folder / name, graph.serialize())
    width = checkpoint.architecture.width
    architecture = next((name for name in CATALOG if CATALOG[name].width == width), "custom")
    files = {name: sha256(folder / name) for name in [*graphs, WEIGHTS]}
    model = ExportedModel(folder, Manifest(architecture, source, identity, files))
    model.write_manifest()
    (folder / _UNFINISHED).unlink()
    return model


def _graphs(checkpoint: Checkpoint, weights: WeightFile) -> dict[str, Graph]:
    graphs = {}

    def new(name: str, variant: Variant = None) -> Graph:
        graph = graphs[graph_file(name, variant)] = Graph(name, weights, half=variant == "fp16")
        return graph

    write_decoder(new("context"), new("decoder"), checkpoint)
    write_upscaler(new("upscaler"), checkpoint)
    write_upscaler(new("upscaler", "fp16"), checkpoint)
    write_encoder(new("encoder"), checkpoint)
    write_encoder(new("encoder", "fp16"), checkpoint)
    write_encoder(new("encoder", "cpu"), checkpoint, tiled=True)
    return graphs

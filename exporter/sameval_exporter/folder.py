"""Fetching weights, and keeping the folder of an exported model whole and current."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sameval_exporter.checkpoints.opening import Checkpoint
from sameval_exporter.graphs import Observer, write_graphs
from sameval_models.catalog import CATALOG, DEFAULT_MODEL, Published, cached_model
from sameval_models.errors import DamagedError, SamevalError, check_choice
from sameval_models.exported import (
    EXPORT,
    INT8_ENCODER,
    MANIFEST,
    UNFINISHED,
    WEIGHTS,
    ExportedModel,
    Manifest,
)
from sameval_models.folders import check_current
from sameval_models.storage import fingerprint, locked, sha256

log = logging.getLogger("sameval")


class DownloadError(SamevalError):
    pass


@dataclass(frozen=True)
class _Source:
    title: str
    sha256: str
    cache_name: str
    open: Callable[[], Checkpoint]


def export(
    name: str | None = None,
    *,
    checkpoint: Path | None = None,
    output: Path | None = None,
    observe: Observer,
    int8: bool = False,
) -> ExportedModel:
    """Export a published model, or `checkpoint`, to `output` or the cache.

    A whole and current export of the same weights is left as it is. Any other is written again.
    """
    if name is not None:
        check_choice("--model", name, CATALOG)
    source = _own(checkpoint, name) if checkpoint else _published(name or DEFAULT_MODEL)
    folder = output or cached_model(source.cache_name)
    model = _existing(folder, source)
    if not _is_finished(model, int8):
        with locked(folder, wait=True):
            model = _existing(folder, source)  # Another process may have been writing it.
            if not _is_finished(model, int8):
                int8 = int8 or (model is not None and INT8_ENCODER.name in model.manifest.files)
                model = _write(folder, source, observe if int8 else None)
    assert model
    if name and model.manifest.architecture != name:
        raise SamevalError(
            f"--checkpoint: {source.title} is {model.manifest.architecture}, not {name}."
        )
    return model


def download(published: Published) -> Path:
    """The pinned weights, from the hub or its cache, with their hash checked."""
    from huggingface_hub import hf_hub_download

    try:
        file = hf_hub_download(
            published.repository, "model.safetensors", revision=published.revision
        )
    except Exception as error:  # The hub's errors share no base across its releases.
        raise DownloadError(
            f"Cannot download {published.repository}: {error}\n"
            "Without a network, give --checkpoint, or a folder exported elsewhere as --model."
        ) from error
    path = Path(file)
    if sha256(path) != published.sha256:
        raise SamevalError(f"{path.resolve()} has the wrong hash. Delete it and try again.")
    return path


def _published(name: str) -> _Source:
    entry = CATALOG[name]
    title = f"{entry.repository}@{entry.revision}"
    return _Source(title, entry.sha256, name, lambda: Checkpoint.open(download(entry)))


def _own(path: Path, name: str | None) -> _Source:
    if not path.is_file():
        raise SamevalError(f"--checkpoint: {path} is not a file.")
    checkpoint, identity = Checkpoint.open(path), sha256(path)
    if checkpoint.has_encoder:
        return _Source(path.name, identity, f"checkpoint-{identity[:16]}", lambda: checkpoint)
    if name is None:
        raise SamevalError(
            f"{path} has no image encoder. Name the model that it tunes, as --model."
        )
    base = _published(name)
    identity = fingerprint([base.sha256, identity])
    return _Source(
        f"{path.name} over {name}",
        identity,
        f"checkpoint-{identity[:16]}",
        lambda: checkpoint.over(base.open()),
    )


def _existing(folder: Path, source: _Source) -> ExportedModel | None:
    try:
        model = ExportedModel.open(folder) if EXPORT.claim(folder) else None
    except DamagedError:
        return None
    if model:
        check_current(folder, {"the model": model.manifest.sha256}, {"the model": source.sha256})
    return model


def _is_finished(model: ExportedModel | None, int8: bool) -> bool:
    if model is None or not model.manifest.is_current():
        return False
    return (
        not (int8 and INT8_ENCODER.name not in model.manifest.files) and not model.damaged_files()
    )


def _write(folder: Path, source: _Source, observe: Observer | None) -> ExportedModel:
    log.info("Exporting %s to %s", source.title, folder)
    architecture, weights = source.open().checked()  # Before anything is removed.
    if observe and not architecture.family.has_int8:
        raise SamevalError(
            "--precision int8 is not offered for SAM 2: it changes more than a tenth of its masks."
        )
    (folder / UNFINISHED).touch()
    # The weights are not overwritten, since a process may have them mapped. `encoder.onnx` is of
    # format 1.
    for name in (MANIFEST, WEIGHTS, "encoder.onnx"):
        (folder / name).unlink(missing_ok=True)
    try:
        names = write_graphs(folder, architecture, weights, observe)
    except OSError as error:
        raise SamevalError(f"Cannot write {folder / WEIGHTS}: {error.strerror}.") from error
    title = next((name for name in CATALOG if CATALOG[name].encoder == architecture.size), "custom")
    files = {name: sha256(folder / name) for name in names}
    manifest = Manifest(title, source.title, source.sha256, files, architecture.family.name)
    model = ExportedModel(folder, manifest)
    model.write_manifest()
    (folder / UNFINISHED).unlink()
    return model

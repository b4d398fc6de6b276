"""From the options to a loaded model: finding its export, and a device that can be trusted."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import sameval_exporter
from sameval.core.arguments import checked
from sameval.core.batch import log
from sameval.core.geometry import Frame
from sameval.core.machine import available_threads
from sameval.core.options import PRECISIONS, Compute, PathName
from sameval.data.demo import draw_scene
from sameval.inference.cache import EmbeddingCache
from sameval.inference.model import Model
from sameval.inference.providers import PROVIDERS
from sameval.inference.session import Device, DeviceError, Session
from sameval.work.selfcheck import ensure_checked
from sameval_models.catalog import CATALOG, DEFAULT_MODEL, cached_model
from sameval_models.errors import SamevalError, check_choice, near_match
from sameval_models.exported import MANIFEST, ExportedModel
from sameval_models.families import Family
from sameval_models.graph import Graph


@checked
def load_model(
    model: PathName | None = None,
    *,
    checkpoint: PathName | None = None,
    device: str = "auto",
    precision: str = "fp32",
    cache: bool = False,
) -> Model:
    """Load a published model (vit_h by default) or an exported folder, exporting on first use.

    With `cache`, embeddings are kept in the user's cache, as the commands keep them.
    """
    check_choice("--precision", precision, PRECISIONS)
    usable = usable_devices(device, precision, available_threads())
    return open_model(find_model(model, checkpoint, precision), usable, precision, cache)


def model_for(compute: Compute, cache: bool) -> Model:
    """For a command that does not spread its work."""
    model = load_model(
        compute.one_model(),
        checkpoint=compute.checkpoint,
        device=compute.one_device(),
        precision=compute.precision,
        cache=cache,
    )
    log.info("Device: %s", model.device)
    return model


def export_model(
    name: PathName | None, checkpoint: PathName | None, output: PathName | None, precision: str
) -> ExportedModel:
    name = DEFAULT_MODEL if name == "default" else name  # As Meta's script allows.
    return sameval_exporter.export(
        None if name is None else str(name),
        checkpoint=None if checkpoint is None else Path(checkpoint),
        output=None if output is None else Path(output),
        observe=_observe,
        int8=precision == "int8",
    )


def _observe(graph: Path, family: Family) -> list[dict[str, np.ndarray]]:
    """The statistics that int8 needs, from two drawn scenes."""
    log.info("Measuring the encoder on two drawn scenes, for int8")
    session = Session(graph, Device(threads=available_threads()), threaded=True)
    photos = [draw_scene(seed)[0] for seed in (101, 104)]
    return [
        session.run({"image": Frame(photo.shape[:2], family.stretches).encoder_input(photo)})
        for photo in photos
    ]


def find_model(
    model: PathName | None, checkpoint: PathName | None, precision: str
) -> ExportedModel:
    """The verified export that a name, a folder or a checkpoint stands for, made if need be."""
    if model is None or model in (*CATALOG, "default"):
        try:
            return export_model(model, checkpoint, None, precision)
        except sameval_exporter.DownloadError:
            model = cached_model(str(model) if model in CATALOG else DEFAULT_MODEL)
            if checkpoint or not (model / MANIFEST).exists():
                raise
            log.warning("The weights cannot be downloaded, so %s is used as it is.", model)
    if not Path(model).is_dir():
        raise SamevalError(
            f"--model must be {', '.join(CATALOG)} or a folder, not {model}."
            + near_match(str(model), CATALOG)
        )
    if checkpoint is not None:
        raise SamevalError("Give either a folder as --model or a --checkpoint, not both.")
    exported = ExportedModel.open(Path(model))
    exported.verify()
    exported.path("encoder", "cpu", precision)  # Refuses at once an export that lacks it.
    return exported


def candidate_devices(name: str, precision: str, threads: int) -> list[Device]:
    """The devices that a name allows, best first. This does not touch any of them."""
    if name == "auto":
        suited = [p for p in PROVIDERS.values() if precision in p.precisions and p.has_hardware()]
        return [Device(provider, 0, threads) for provider in suited]
    match = re.fullmatch(r"([a-z]+)(?::(\d{1,3}))?", name)
    if not match or match[1] not in PROVIDERS or (match[2] and match[1] != "cuda"):
        check_choice("--device", name, ["auto", *PROVIDERS, "cuda:N"])
    assert match
    provider = PROVIDERS[match[1]]
    if precision not in provider.precisions:
        raise SamevalError(
            f"--device {name} runs {' and '.join(provider.precisions)}, not {precision}."
        )
    return [Device(provider, int(match[2] or 0), threads)]


def usable_devices(name: str, precision: str, threads: int) -> tuple[Device, ...]:
    """Those, from the first that loads at all. It is quick, and comes before any download."""
    devices = candidate_devices(name, precision, threads)
    return tuple(devices[devices.index(_on_first(devices, check_loads)) :])


def check_loads(device: Device) -> Device:
    if device.provider.is_gpu:
        g = Graph("empty")
        g.output("y", g.Relu(g.input("x", [1])), [1])
        try:
            Session(g.serialize(), device)
        except DeviceError as error:
            raise DeviceError(f"{error}\n{device.provider.advice}") from error
    return device


def open_model(
    exported: ExportedModel, devices: Sequence[Device], precision: str, cache: bool
) -> Model:
    """The model on the first of the devices that passes its check."""

    def load(device: Device) -> Model:
        model = Model(exported, device, precision, EmbeddingCache() if cache else None)
        if device.provider.is_gpu:
            check_loads(device)
            ensure_checked(model)
        return model

    return _on_first(devices, load)


def _on_first[Done](devices: Sequence[Device], attempt: Callable[[Device], Done]) -> Done:
    for device in devices[:-1]:
        try:
            return attempt(device)
        except DeviceError as error:
            log.warning("%s is not used. %s", device, error)
    return attempt(devices[-1])

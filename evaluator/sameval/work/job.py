"""The work on one image. Threads, processes and cluster workers all run this and nothing else."""

import functools
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sameval.core.machine import versions
from sameval.core.options import Compute, PathName
from sameval.core.prediction import Prediction
from sameval.core.rle import Rle
from sameval.data.pairs import Photo
from sameval.data.photos import read_photo
from sameval.inference.model import Model
from sameval.inference.session import Device
from sameval.methods.head.detector import Head
from sameval.methods.method import Method, Sample
from sameval.work.loading import find_model, open_model
from sameval_models.catalog import published_name
from sameval_models.exported import ExportedModel
from sameval_models.folders import Identity


@dataclass(frozen=True)
class ModelChoice:
    """A model that is exported, but not loaded."""

    exported: ExportedModel
    precision: str

    @classmethod
    def of(cls, name: PathName | None, compute: Compute, head: Head | None = None) -> Self:
        """Find or export the model, which by default is the one that the head was fitted on."""
        if head and not name and not compute.checkpoint:
            name = head.published_encoder()
        exported = find_model(name, compute.checkpoint, compute.precision)
        if head:
            head.check_encoder(exported.manifest)
        return cls(exported, compute.precision)

    def identity(self) -> Identity:
        manifest = self.exported.manifest
        return {
            "model": manifest.architecture,
            "family": manifest.family,
            "model_sha256": manifest.sha256,
            "precision": self.precision,
        }

    def labels(self) -> dict[str, str]:
        manifest = self.exported.manifest
        return {} if published_name(manifest.sha256) else {"weights": manifest.source}


@dataclass(frozen=True)
class Job:
    model: ModelChoice
    methods: tuple[Method, ...]
    photo: Photo
    truth: Rle | None = None
    """Only if a method reads it."""


@dataclass(frozen=True)
class Outcome:
    predictions: list[Prediction]
    """One for each method."""
    environment: dict[str, str]
    """The device that really did it, and the versions there."""


def work(job: Job, data: bytes, devices: tuple[Device, ...]) -> Outcome:
    """Do `job` on the bytes of its photo, with the first of the devices that can be trusted."""
    model, environment = loaded(job.model, devices)
    outputs = [name for method in job.methods for name in method.encoder_outputs()]
    sample = Sample(model, read_photo(Path(job.photo.path.name), data), job.truth, outputs)
    kinds: dict[type[Method], list[Method]] = defaultdict(list)
    for method in job.methods:
        kinds[type(method)].append(method)
    found: dict[Method, Prediction] = {}
    for kind, methods in kinds.items():
        found.update(zip(methods, kind.predict_all(methods, sample), strict=True))
    return Outcome([found[method] for method in job.methods], environment)


_loading = threading.Lock()


def loaded(choice: ModelChoice, devices: tuple[Device, ...]) -> tuple[Model, dict[str, str]]:
    """A process holds one model at a time, for all its threads."""
    with _loading:
        return _load(choice, devices)


def unload() -> None:
    _load.cache_clear()


@functools.lru_cache(maxsize=1)
def _load(choice: ModelChoice, devices: tuple[Device, ...]) -> tuple[Model, dict[str, str]]:
    unload()  # Before the next model takes memory, and not after.
    model = open_model(choice.exported, devices, choice.precision, cache=True)
    device = model.device
    place = {"device": str(device), "hardware": device.provider.describe(device.index)}
    return model, place | {"threads": str(device.threads)} | versions()

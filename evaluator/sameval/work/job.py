"""The work on one image. Threads, processes and cluster workers all run this and nothing else."""

import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sameval.data.photos import read_photo
from sameval.head.detector import Head
from sameval.inference.model import Model, find_model
from sameval.inference.runtime import Device
from sameval.masks.generator import MaskGenerator
from sameval.masks.mask import Mask
from sameval.masks.rle import Rle
from sameval.options import Compute
from sameval.settings import Settings
from sameval_models.exported import ExportedModel


@dataclass(frozen=True)
class Job:
    """Generate masks if there are `settings`, and detect shadows if there is a `head`."""

    model: ExportedModel
    precision: str
    settings: Settings | None = None
    head: Head | None = None

    @classmethod
    def of(cls, compute: Compute, settings: Settings | None, head: Head | None) -> Self:
        """Find or export the model, which by default is the one that the head was fitted on."""
        name = compute.model
        if head and not name and not compute.checkpoint:
            name = head.published_encoder()
        model = find_model(name, compute.checkpoint)
        if head:
            head.check_encoder(model.manifest)
        return cls(model, compute.precision, settings, head)

    def identity(self) -> dict[str, Any]:
        """All that its results depend on."""
        identity = {
            "model": self.model.manifest.architecture,
            "model_sha256": self.model.manifest.sha256,
            "precision": self.precision,
            **(self.settings or Settings()).decisive(),
        }
        return identity | ({"head_sha256": self.head.sha256} if self.head else {})


@dataclass(frozen=True)
class Found:
    masks: list[Mask]
    shadow: Rle | None


def work(job: Job, device: Device, path: Path, data: bytes) -> Found:
    """Do `job` on the bytes of a photo. `path` only names it in errors."""
    with _loading:
        model = loaded_model(job.model, device, job.precision)
    photo = read_photo(path, data)
    masks = MaskGenerator(model, job.settings).generate(photo) if job.settings else []
    return Found(masks, Rle.from_pixels(job.head.detect(model, photo)) if job.head else None)


_loading = threading.Lock()
loaded_model = functools.lru_cache(maxsize=1)(Model)

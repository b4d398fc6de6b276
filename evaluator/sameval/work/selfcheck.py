"""Holding a GPU against the CPU, with the real model, before any of its results is used.

Kernels have been wrong with no error on both CUDA and WebGPU, and only at SAM's own sizes. So the
whole pipeline runs on a drawn scene, and the CPU repeats each graph's calls on the same inputs.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sameval.core.batch import log
from sameval.core.machine import versions
from sameval.core.settings import Settings
from sameval.data.demo import draw_scene
from sameval.inference.model import Embedding, GraphName, Model
from sameval.inference.providers import CPU
from sameval.inference.session import Device, DeviceError, Session, Value, to_host
from sameval.methods.automatic.generator import MaskGenerator
from sameval.methods.prompted.predictor import Predictor
from sameval_models.catalog import home
from sameval_models.exported import LOGIT_SIDE
from sameval_models.storage import fingerprint, locked, write_json

TOLERANCES = {"fp32": 1e-3, "fp16": 5e-2}
"""For each output: the sum of its absolute differences, over the sum of its absolute values."""


@dataclass
class Agreement:
    """Of one graph, over all its calls."""

    difference: float = 0
    device_seconds: float = 0
    cpu_seconds: float = 0


def ensure_checked(model: Model) -> None:
    """Check a GPU, unless it has passed with this model, driver, runtime and precision."""
    folder = home() / "checks"
    with locked(folder, wait=True):  # So that of several workers only one does it.
        if not (folder / _key(model)).exists():
            check(model)


def check(model: Model) -> dict[str, Agreement]:
    """Returns each graph's agreement, and remembers the pass. DeviceError if one differs."""
    record = home() / "checks" / _key(model)
    record.unlink(missing_ok=True)
    log.info("Checking %s against the CPU. That is done once for each model.", model.device)
    twins = _Twins(model)
    photo = draw_scene(2)[0]
    # The filters are loose, so that every graph has work whatever the weights are.
    loose = Settings(4, pred_iou_thresh=0, stability_score_thresh=0)
    MaskGenerator(twins, loose).generate(photo)
    if model.exported.manifest.is_current():
        predictor = Predictor(twins)
        predictor.set_image(photo)
        earlier = np.linspace(-8, 8, LOGIT_SIDE**2).reshape(LOGIT_SIDE, LOGIT_SIDE)
        predictor.predict([[160, 120], [40, 200]], [1, 0], [100, 40, 240, 200], earlier)
    write_json(record, {name: asdict(found) for name, found in twins.agreements.items()})
    return twins.agreements


def _key(model: Model) -> str:
    device = model.device
    facts = [str(device), device.provider.describe(device.index), versions(), model.precision]
    return fingerprint([*facts, model.exported.manifest.files])[:32] + ".json"


class _Twins(Model):
    """The model, with every session doubled on the CPU. It encodes only its first photo."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.exported, model.device, model.precision)
        self.agreements: dict[str, Agreement] = defaultdict(Agreement)
        self._model = model
        self._embedding: Embedding | None = None

    def embed(self, photo: np.ndarray, on_host: Sequence[str] = ()) -> Embedding:
        self._embedding = self._embedding or super().embed(photo, self.head_outputs())
        return self._embedding

    def load(self, name: GraphName, device: Device) -> Any:
        title = name if isinstance(name, str) else name().name
        log.info("Checking %s: %s", device, title)
        cpu = replace(device, provider=CPU)
        # The CPU's own encoder has the same outputs, and is the one held against Meta's.
        owner = Model(self.exported, cpu) if name == "encoder" else self._model
        sessions = self._model.session(name), owner.load(name, cpu)
        return _Twin(
            f"{device} gets the {title} graph wrong", *sessions, self.agreements[title], self
        )


class _Twin:
    def __init__(
        self, fault: str, tested: Session, trusted: Session, found: Agreement, model: Model
    ) -> None:
        self._fault, self._tested, self._trusted, self._found = fault, tested, trusted, found
        self._tolerance = TOLERANCES[model.precision]
        self.inputs, self.outputs = tested.inputs, tested.outputs

    def run(
        self,
        values: Mapping[str, Value],
        fetch: Iterable[str] | None = None,
        keep: Iterable[str] = (),
    ) -> dict[str, Value]:
        start = time.perf_counter()
        results = self._tested.run(values, fetch, keep)
        middle = time.perf_counter()
        wanted = self._trusted.run({name: to_host(values[name]) for name in self.inputs}, results)
        self._found.device_seconds += middle - start
        self._found.cpu_seconds += time.perf_counter() - middle
        for name, value in results.items():
            difference = _difference(to_host(value), wanted[name])
            self._found.difference = max(self._found.difference, difference)
            if not difference <= self._tolerance:
                raise DeviceError(
                    f"{self._fault}: its `{name}` differs from the CPU's by {difference:.2%}. "
                    "Please report this, with the output of `sameval doctor --verify`."
                )
        return results


def _difference(found: np.ndarray, wanted: np.ndarray) -> float:
    """Where the CPU has NaN or infinity, as for an empty mask's stability, nothing is compared."""
    if found.shape != wanted.shape:
        return np.inf
    defined = np.isfinite(wanted)
    found, wanted = (x[defined].astype(np.float32) for x in (found, wanted))
    return float(np.abs(found - wanted).sum() / (np.abs(wanted).sum() + 1e-12))

"""Running jobs on a Dask cluster whose workers share no files with the client."""

import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import distributed

from sameval.batch import log
from sameval.inference.runtime import available_threads, choose_device
from sameval.work.job import Found, Job, work
from sameval_models.catalog import cached_model
from sameval_models.errors import SamevalError
from sameval_models.exported import MANIFEST, ExportedModel, Manifest
from sameval_models.storage import digest

CHUNK = 32 * 2**20
MAX_IN_FLIGHT = 1024


@dataclass(frozen=True)
class _NeedsModel:
    worker: str


class ClusterPool:
    """Sends each photo's bytes, and the model to any worker that turns out to lack it."""

    def __init__(self, address: str, device: str) -> None:
        try:
            self._client = distributed.Client(address, set_as_default=False, timeout=15)
        except (OSError, ValueError) as error:
            raise SamevalError(f"--scheduler: cannot reach {address} ({error}).") from error
        self._device, self._sending = device, threading.Lock()
        self._waiters = ThreadPoolExecutor(MAX_IN_FLIGHT)
        self.description = f"{device}, on the {len(self._threads())} workers now at {address}"

    def _threads(self) -> dict[str, int]:
        try:
            return self._client.nthreads()
        except (OSError, AttributeError) as error:  # A closed client has no scheduler.
            raise SamevalError("--scheduler is gone. Run the command again to go on.") from error

    def capacity(self) -> int:
        return min(2 * len(self._threads()) + 2, MAX_IN_FLIGHT)

    def submit(self, job: Job, path: Path, data: bytes) -> Future[Found]:
        return self._waiters.submit(self._finish, job, path, data)

    def _finish(self, job: Job, path: Path, data: bytes) -> Found:
        task = _Task(job, self._device, path.name, data)
        while True:
            try:
                result = self._client.submit(task.run, pure=False).result()
            except (distributed.KilledWorker, CancelledError) as error:
                raise SamevalError(
                    f"The cluster lost {path} ({error}). Run the command again to go on."
                ) from error
            if isinstance(result, Found):
                return result
            with self._sending:
                self._send(job.model, result.worker)

    def _send(self, model: ExportedModel, worker: str) -> None:
        def call(function: object, *arguments: object) -> object:
            return self._client.run(function, model.manifest, *arguments, workers=[worker])[worker]

        try:
            if call(_has_model):
                return
            log.info("Sending the model to %s", worker)
            for name in model.manifest.files:
                with (model.folder / name).open("rb") as file:
                    while chunk := file.read(CHUNK):
                        call(_receive, name, file.tell() - len(chunk), chunk)
            call(_finish_receiving)
        except (OSError, KeyError) as error:
            if worker in self._threads():  # Otherwise it died, and another takes the image.
                raise SamevalError(f"Cannot send the model to {worker}: {error}") from error

    def close(self) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)
        self._client.close()


# What follows runs on the workers.

_verified: dict[Manifest, ExportedModel] = {}
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Task:
    job: Job
    device: str
    name: str
    data: bytes

    def run(self) -> Found | _NeedsModel:
        worker, manifest = distributed.get_worker(), self.job.model.manifest
        # A worker's threads all serve one image, so memory does not grow with --nthreads.
        with _one_at_a_time:
            if not _has_model(manifest):
                return _NeedsModel(worker.address)
            device = choose_device(self.device, min(worker.state.nthreads, available_threads()))
            job = replace(self.job, model=_verified[manifest])
            return work(job, device, Path(self.name), self.data)


def _received(manifest: Manifest) -> Path:
    return cached_model(f"received-{digest(repr(manifest).encode())[:16]}")


def _has_model(manifest: Manifest) -> bool:
    """Look in this worker's cache, at its own export and at what it was sent."""
    for folder in (cached_model(manifest.architecture), _received(manifest)):
        model = ExportedModel(folder, manifest)
        if manifest not in _verified and (folder / MANIFEST).exists() and not model.damaged_files():
            _verified[manifest] = model
    return manifest in _verified


def _receive(manifest: Manifest, name: str, offset: int, chunk: bytes) -> None:
    """Write in place. Workers that share a cache write the same bytes, so they cannot clash."""
    path = _received(manifest) / Path(name).name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(chunk)


def _finish_receiving(manifest: Manifest) -> None:
    model = ExportedModel(_received(manifest), manifest)
    if model.damaged_files():
        raise SamevalError(f"The model arrived damaged. Delete {model.folder} on the worker.")
    model.write_manifest()

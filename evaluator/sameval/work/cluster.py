"""Running jobs on a Dask cluster whose workers share no files with the client."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import distributed

from sameval.core.batch import log
from sameval.core.machine import available_threads
from sameval.core.options import Compute
from sameval.work.job import Job, Outcome, loaded, work
from sameval.work.loading import usable_devices
from sameval_models.catalog import cached_model
from sameval_models.errors import SamevalError
from sameval_models.exported import MANIFEST, ExportedModel, Manifest
from sameval_models.storage import digest

CHUNK = 32 * 2**20
MAX_IN_FLIGHT = 1024
_GONE = "--scheduler is gone. Run the command again to go on."


@dataclass(frozen=True)
class _NeedsModel:
    worker: str


class ClusterPool:
    """Sends each photo's bytes, and the model to any worker that turns out to lack it."""

    def __init__(self, compute: Compute) -> None:
        # Dask logs a traceback when its scheduler dies. That comes here as an error too.
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(_has_no_traceback)
        address = compute.scheduler
        try:
            self._client = distributed.Client(
                address, set_as_default=False, timeout=15, security=_security(compute)
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise SamevalError(f"--scheduler: cannot reach {address} ({error}).") from error
        self._device, self._sending = compute.devices[0], threading.Lock()
        self._waiters = ThreadPoolExecutor(MAX_IN_FLIGHT)
        self._devices_seen: set[str] = set()
        self.description = f"{self._device}, on the {len(self._threads())} workers now at {address}"

    def _threads(self) -> dict[str, int]:
        try:
            return self._client.nthreads()
        except Exception as error:  # What a lost scheduler raises depends on when it is noticed.
            raise SamevalError(_GONE) from error

    def capacity(self) -> int:
        return min(3 * len(self._threads()) + 2, MAX_IN_FLIGHT)

    def submit(self, job: Job, data: bytes) -> Future[Outcome]:
        return self._waiters.submit(self._finish, job, data)

    def _finish(self, job: Job, data: bytes) -> Outcome:
        task = _Task(job, self._device, data)
        while True:
            try:
                result = self._client.submit(task.run, pure=False).result()
            except SamevalError:
                raise
            except Exception as error:
                self._threads()  # Names the scheduler, if that is what was lost.
                raise SamevalError(
                    f"The cluster lost {job.photo.path} ({error!r}). Run the command again."
                ) from error
            if isinstance(result, Outcome):
                if (device := result.environment["device"]) not in self._devices_seen:
                    self._devices_seen.add(device)
                    log.info("A worker uses %s", device)
                return result
            with self._sending:
                self._send(job.model.exported, result.worker)

    def _send(self, model: ExportedModel, worker: str) -> None:
        def call(function: object, *arguments: object) -> object:
            return self._client.run(function, model.manifest, *arguments, workers=[worker])[worker]

        try:
            # Dask would try for half a minute to reach a worker that has died in the meantime.
            if worker not in self._threads() or call(_has_model):
                return
            log.info("Sending the model to %s", worker)
            for name in model.manifest.files:
                with (model.folder / name).open("rb") as file:
                    while chunk := file.read(CHUNK):
                        call(_receive, name, file.tell() - len(chunk), chunk)
            call(_finish_receiving)
        except Exception as error:
            if not self._has_died(worker):  # If it has, another takes the image.
                raise SamevalError(f"Cannot send the model to {worker}: {error}") from error

    def _has_died(self, worker: str) -> bool:
        """A call to it can fail a moment before the scheduler notices."""
        deadline = time.monotonic() + 5
        while worker in self._threads():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True

    def close(self) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(OSError):
            self._client.close()
        for handler in logging.getLogger("distributed").handlers:
            handler.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info and "Traceback" not in record.getMessage()


def _security(compute: Compute) -> distributed.Security | None:
    """Without files of our own, Dask reads them from its configuration."""
    if not compute.tls_ca_file:
        return None
    return distributed.Security(
        tls_ca_file=str(compute.tls_ca_file),
        tls_client_cert=str(compute.tls_cert),
        tls_client_key=compute.tls_key and str(compute.tls_key),
        require_encryption=True,
    )


# What follows runs on the workers.

_verified: dict[Manifest, ExportedModel] = {}
_checking = threading.Lock()
_extra_thread = threading.Lock()


@dataclass(frozen=True)
class _Task:
    job: Job
    device: str
    data: bytes

    def run(self) -> Outcome | _NeedsModel:
        worker, choice = distributed.get_worker(), self.job.model
        manifest, threads = choice.exported.manifest, worker.state.nthreads
        with _checking:
            if not _has_model(manifest):
                return _NeedsModel(worker.address)
            choice = replace(choice, exported=_verified[manifest])
            devices = _devices(self.device, choice.precision, min(threads, available_threads()))
            images = loaded(choice, devices)[0].batching.images
            lanes = _lanes(images)
        # Memory does not grow with --nthreads: those all serve the one or two images in flight.
        with _making_room(threads < images), lanes:
            return work(replace(self.job, model=choice), self.data, devices)


_devices = functools.cache(usable_devices)
_lanes = functools.cache(threading.Semaphore)


@contextlib.contextmanager
def _making_room(is_short_of_threads: bool) -> Iterator[None]:
    """One task at a time leaves Dask's pool, so that a worker of one thread starts a second."""
    leaves = is_short_of_threads and _extra_thread.acquire(blocking=False)
    try:
        if leaves:
            distributed.secede()
        yield
    finally:
        if leaves:
            _extra_thread.release()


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

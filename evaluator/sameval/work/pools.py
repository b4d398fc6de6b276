"""Spreading a job's images over this machine, or handing them to a cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from sameval.batch import Progress, log
from sameval.data.pairs import Photo
from sameval.inference.model import batching_for, check_precision
from sameval.inference.runtime import Device, choose_device
from sameval.options import Compute, each
from sameval.work.job import Found, Job, loaded_model, work
from sameval_models.errors import SamevalError
from sameval_models.storage import digest


class Pool(Protocol):
    description: str

    def capacity(self) -> int:
        """How many images should be under way."""

    def submit(self, job: Job, path: Path, data: bytes) -> Future[Found]: ...

    def close(self) -> None: ...


class LocalPool:
    """Threads of this process for one worker, and a process each for more."""

    def __init__(self, names: list[str], workers: int) -> None:
        chosen = [choose_device(name) for name in names]
        threads = max(1, chosen[0].threads // workers)
        devices = [replace(chosen[i % len(chosen)], threads=threads) for i in range(workers)]
        spread = f"{workers} workers of " * (workers > 1)
        self.description = (
            f"{', '.join(map(str, chosen))} ({spread}{threads} thread{'s' * (threads > 1)})"
        )
        self._lanes = batching_for(devices[0]).images if workers == 1 else workers
        self._workers: list[tuple[Device, Executor, set[Future[Found]]]] = [
            (device, ThreadPoolExecutor(self._lanes) if workers == 1 else _process(), set())
            for device in devices
        ]

    def capacity(self) -> int:
        return 2 * self._lanes

    def submit(self, job: Job, path: Path, data: bytes) -> Future[Found]:
        device, executor, busy = min(self._workers, key=lambda worker: len(worker[2]))
        future = executor.submit(work, job, device, path, data)
        busy.add(future)
        future.add_done_callback(busy.discard)
        return future

    def close(self) -> None:
        for _, executor, busy in self._workers:
            executor.shutdown(wait=not busy, cancel_futures=True)
        loaded_model.cache_clear()


def _process() -> Executor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it does."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def open_pool(compute: Compute) -> closing[Pool]:
    """Check the devices or reach the scheduler. No model is loaded until there is work."""
    check_precision(compute.precision)
    names = each(compute.device) or ["auto"]
    pool: Pool
    if compute.scheduler:
        try:
            from sameval.work.cluster import ClusterPool
        except ModuleNotFoundError as error:
            raise SamevalError(f"--scheduler needs sameval's `cluster` extra ({error}).") from None
        pool = ClusterPool(compute.scheduler, names[0])
    else:
        pool = LocalPool(names, compute.workers or len(names))
    log.info("Device: %s", pool.description)
    return closing(pool)


def spread(
    pool: Pool, job: Job, photos: Sequence[Photo], stage: str, progress: Progress
) -> Iterator[tuple[Photo, Found]]:
    """Yield each photo's result as it comes, while the pool goes on with the next ones."""
    waiting, done = list(reversed(photos)), 0
    running: dict[Future[Found], Photo] = {}
    try:
        while waiting or running:
            progress(stage, done, len(photos))
            while waiting and len(running) < pool.capacity():
                photo = waiting.pop()
                data = photo.path.read_bytes()
                if digest(data) != photo.sha256:
                    raise SamevalError(f"{photo.path} changed just now. Run the command again.")
                running[pool.submit(job, photo.path, data)] = photo
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
                done += 1
    except BrokenExecutor as error:
        raise SamevalError(
            "A worker died, perhaps for lack of memory. Run again with fewer --workers to go on."
        ) from error
    if photos:
        progress(stage, done, len(photos))

"""Spreading jobs over this machine, or handing them to a cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import closing, contextmanager
from logging.handlers import QueueHandler
from typing import Any, Protocol

from sameval.core.batch import Progress, log
from sameval.core.machine import available_threads
from sameval.core.options import Compute
from sameval.work.job import Job, Outcome, unload, work
from sameval.work.loading import usable_devices
from sameval_models.errors import SamevalError
from sameval_models.storage import digest


class Pool(Protocol):
    description: str

    def capacity(self) -> int:
        """How many images should be under way."""

    def submit(self, job: Job, data: bytes) -> Future[Outcome]: ...

    def close(self) -> None: ...


class LocalPool:
    """Threads of this process for one worker, and a process each for more.

    With several, only they touch a GPU: a context held here would keep them off an exclusive one.
    """

    def __init__(self, names: list[str], workers: int, precision: str) -> None:
        threads = max(1, available_threads() // workers)
        wanted = [(names[i % len(names)], precision, threads) for i in range(workers)]
        self._notices = _Notices() if workers > 1 else None
        self._busy: list[set[Future[Outcome]]] = [set() for _ in wanted]
        self._executors: list[Executor]
        if self._notices:
            self._executors, self._lanes = [_process(self._notices) for _ in wanted], workers
            started = [
                e.submit(usable_devices, *w) for e, w in zip(self._executors, wanted, strict=True)
            ]
            try:
                with _naming_dead_workers():
                    self._devices = [future.result() for future in started]
            except BaseException:
                self.close()
                raise
        else:
            self._devices = [usable_devices(*wanted[0])]
            self._lanes = self._devices[0][0].provider.batching.images
            self._executors = [ThreadPoolExecutor(self._lanes)]
        places = ", ".join(dict.fromkeys(str(devices[0]) for devices in self._devices))
        each = "1 thread" if threads == 1 else f"{threads} threads"
        self.description = f"{places} ({each if workers == 1 else f'{workers} workers of {each}'})"

    def capacity(self) -> int:
        return 2 * self._lanes

    def submit(self, job: Job, data: bytes) -> Future[Outcome]:
        index = min(range(len(self._busy)), key=lambda i: len(self._busy[i]))
        future = self._executors[index].submit(work, job, data, self._devices[index])
        self._busy[index].add(future)
        future.add_done_callback(self._busy[index].discard)
        return future

    def close(self) -> None:
        for executor, busy in zip(self._executors, self._busy, strict=True):
            executor.shutdown(wait=not busy, cancel_futures=True)
        if self._notices:
            self._notices.close()
        unload()


class _Notices:
    """Brings what the workers log to this process's logger, each message once."""

    def __init__(self) -> None:
        self.queue = multiprocessing.get_context("spawn").Queue()
        self._thread = threading.Thread(target=self._pass_on, daemon=True)
        self._thread.start()

    def _pass_on(self) -> None:
        said = set()
        while record := self.queue.get():
            if record.msg not in said:
                said.add(record.msg)
                log.log(record.levelno, "%s", record.msg)

    def close(self) -> None:
        self.queue.put(None)
        self._thread.join(timeout=5)


def _process(notices: _Notices) -> Executor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _follow_parent, (notices.queue,))


def _follow_parent(notices: Any) -> None:
    """Leave Ctrl-C and messages to the parent, and end when it does, however it does."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    log.handlers, log.propagate = [QueueHandler(notices)], False
    log.setLevel(logging.INFO)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _naming_dead_workers() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise SamevalError(
            "A worker died, perhaps for lack of memory. Run again with fewer --workers to go on."
        ) from error


def open_pool(compute: Compute) -> closing[Pool]:
    """Check the devices or reach the scheduler. No model is loaded until there is work."""
    pool: Pool
    if compute.scheduler:
        try:
            from sameval.work.cluster import ClusterPool
        except ModuleNotFoundError as error:
            raise SamevalError(f"--scheduler needs sameval's `cluster` extra ({error}).") from None
        pool = ClusterPool(compute)
    else:
        pool = LocalPool(
            compute.devices, compute.workers or len(compute.devices), compute.precision
        )
    log.info("Device: %s", pool.description)
    return closing(pool)


def spread(
    pool: Pool, jobs: Iterable[Job], count: int, stage: str, progress: Progress
) -> Iterator[tuple[Job, Outcome]]:
    """Yield the outcome of each of `count` jobs as it comes, while the pool goes on."""
    waiting, done = iter(jobs), 0
    running: dict[Future[Outcome], Job] = {}
    with _naming_dead_workers():
        while done < count:
            progress(stage, done, count)
            while len(running) < pool.capacity() and (job := next(waiting, None)):
                data = job.photo.path.read_bytes()
                if digest(data) != job.photo.sha256:
                    raise SamevalError(f"{job.photo.path} changed just now. Run the command again.")
                running[pool.submit(job, data)] = job
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
                done += 1
    if count:
        progress(stage, done, count)

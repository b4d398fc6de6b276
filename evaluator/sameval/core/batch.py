"""Going through many images: in threads, with progress, and naming every bad one."""

import itertools
import logging
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sameval_models.errors import SamevalError, refuse

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its steps are done, and how many it has."""

log = logging.getLogger("sameval")
log.addHandler(logging.NullHandler())

_THREADS = min(os.process_cpu_count() or 1, 8)


class Stopwatch:
    """Adds up the seconds spent in each stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


def quiet(stage: str, done: int, total: int) -> None:
    """The default `Progress`."""


def for_each[Item, Done](
    work: Callable[[Item], Done],
    items: Sequence[Item],
    stage: str,
    progress: Progress = quiet,
) -> Iterator[Done]:
    """Yield `work(item)` in order. If some items are refused, go on, then refuse them together."""
    problems, waiting = [], iter(items)
    pool = ThreadPoolExecutor(_THREADS)
    try:
        ahead = deque(pool.submit(work, item) for item in itertools.islice(waiting, 4 * _THREADS))
        for done in range(1, len(items) + 1):
            future = ahead.popleft()
            ahead.extend(pool.submit(work, item) for item in itertools.islice(waiting, 1))
            try:
                yield future.result()
            except SamevalError as error:
                problems.append(str(error))
            progress(stage, done, len(items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    refuse(problems, f"{stage} failed")

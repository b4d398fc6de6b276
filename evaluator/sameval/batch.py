"""Going through many images: in threads, with progress, and naming every bad one."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sameval_models.errors import SamevalError, refuse

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its steps are done, and how many it has."""

log = logging.getLogger("sameval")
log.addHandler(logging.NullHandler())

_THREADS = min(os.cpu_count() or 1, 8)
_AHEAD = 64


def quiet(stage: str, done: int, total: int) -> None:
    """The default `Progress`."""


def for_each(
    work: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress = quiet
) -> Iterator[Result]:
    """Yield `work(item)` in order. If some items are refused, go on, then refuse them together."""
    problems = []
    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, len(items), _AHEAD):
            futures = [threads.submit(work, item) for item in items[start : start + _AHEAD]]
            for done, future in enumerate(futures, start + 1):
                try:
                    yield future.result()
                except SamevalError as error:
                    problems.append(str(error))
                progress(stage, done, len(items))
    refuse(problems, f"{stage} failed")

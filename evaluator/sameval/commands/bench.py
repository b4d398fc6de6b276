"""`bench`: how long each stage of mask generation takes on this machine."""

import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sameval.core.arguments import checked
from sameval.core.batch import Progress, Stopwatch, quiet
from sameval.core.machine import gpus, peak_memory_mb, processor, versions
from sameval.core.options import Compute, Data, PathName
from sameval.core.settings import Settings
from sameval.core.table import Line, Table
from sameval.data.catalog import DEMO
from sameval.data.datasets import find_datasets
from sameval.data.folders import photos_at
from sameval.data.pairs import check_pairs, check_photos
from sameval.methods.automatic.generator import MaskGenerator
from sameval.work.loading import model_for
from sameval_models.errors import SamevalError


@dataclass(frozen=True)
class Timing:
    model: str
    device: str
    precision: str
    settings: dict[str, Any]
    images: int
    load_seconds: float
    stages: dict[str, dict[str, float]]
    """The `median` and `p95` seconds an image, for each stage and the `total`."""
    images_per_second: float
    peak_memory_mb: int
    hardware: dict[str, Any]
    versions: dict[str, str]

    def table(self) -> Table:
        lines = [Line([s, 1000 * t["median"], 1000 * t["p95"]]) for s, t in self.stages.items()]
        remarks = [
            f"{self.images_per_second:.3g} images per second, one at a time. Loading took "
            f"{self.load_seconds:.1f} s. Peak host memory: {self.peak_memory_mb} MB.",
            "; ".join(["{cpu}, {threads} threads".format(**self.hardware), *self.hardware["gpus"]]),
            ", ".join(f"{name} {version}" for name, version in self.versions.items()),
        ]
        title = f"{self.model} on {self.device} in {self.precision}, {self.images} images"
        return Table("bench", title, ["Stage", "Median, ms", "p95, ms"], lines, remarks)


@checked
def bench(
    input: PathName | None = None,
    compute: Compute | None = None,
    settings: Settings | None = None,
    *,
    data: Data | None = None,
    warmup: int = 1,
    repeat: int = 1,
    progress: Progress = quiet,
) -> Timing:
    """Time the photos at `input`, or those of `data`, or the demo's. Nothing is cached."""
    compute, data = compute or Compute(), data or Data()
    if warmup < 0 or repeat < 1:
        raise SamevalError("--warmup must be at least 0, and --repeat at least 1.")
    if input and (data.dataset or data.images or data.list_file):
        raise SamevalError("--input goes with --limit, but no other choice of images.")
    if input:
        photos = check_photos(dict([*photos_at(Path(input)).items()][: data.limit]), progress)
    else:
        datasets = find_datasets(
            data if data.dataset or data.images else replace(data, dataset=DEMO)
        )
        photos = [pair.photo for d in datasets for pair in check_pairs(d, True, progress)]
    start = time.perf_counter()
    model = model_for(compute, cache=False)
    for graph in ("encoder", "context", "decoder", "upscaler"):
        model.session(graph)
    generator = MaskGenerator(model, settings)
    load_seconds = time.perf_counter() - start

    for photo in itertools.islice(itertools.cycle(photos), warmup):
        generator.generate(photo.path)
    timings: list[dict[str, float]] = []
    progress("Timing", 0, len(photos) * repeat)
    for _, photo in itertools.product(range(repeat), photos):
        timed = Stopwatch()
        with timed("total"):
            generator.generate(photo.path, timed)
        timings.append(timed.seconds)
        progress("Timing", len(timings), len(photos) * repeat)

    seconds = {stage: [timing[stage] for timing in timings] for stage in timings[0]}
    return Timing(
        model.exported.manifest.architecture,
        str(model.device),
        compute.precision,
        generator.settings.recipe(),
        len(timings),
        load_seconds,
        {
            stage: {"median": float(np.median(values)), "p95": float(np.percentile(values, 95))}
            for stage, values in seconds.items()
        },
        len(timings) / sum(seconds["total"]),
        peak_memory_mb(),
        {"cpu": processor(), "threads": model.device.threads, "gpus": gpus()},
        versions(),
    )

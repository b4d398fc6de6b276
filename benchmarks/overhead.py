"""What a Dask cluster on loopback adds to each image, against the same work in this process.

usage: overhead.py PHOTOS      It uses the tests' tiny model, so that the overhead stands out.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster
from safetensors.numpy import save_file

import sameval
from sameval.core.machine import available_threads

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import QUICK, tiny_weights


def seconds_an_image(photos, output, compute):
    """From the first image's end, by when the model is loaded, to the last one's."""
    ends = {}

    def progress(stage, done, total):
        if stage == "Segmenting" and done:
            ends.setdefault(done, time.perf_counter())

    sameval.generate(photos, output, compute, QUICK, convert_to_rle=True, progress=progress)
    return (ends[max(ends)] - ends[min(ends)]) / (max(ends) - min(ends))


def main(photos):
    os.environ["SAMEVAL_CACHE_GB"] = "0"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        save_file(tiny_weights(), scratch / "tiny")
        model = sameval.export(checkpoint=scratch / "tiny", output=scratch / "model").folder
        here = seconds_an_image(photos, scratch / "here", sameval.Compute(model))
        with LocalCluster(
            n_workers=1,
            threads_per_worker=available_threads(),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            env={"SAMEVAL_HOME": str(scratch / "cache")},
        ) as cluster:
            compute = sameval.Compute(model, scheduler=cluster.scheduler_address)
            there = seconds_an_image(photos, scratch / "there", compute)
    print(f"In this process {1000 * here:.0f} ms an image; on the cluster {1000 * there:.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1])

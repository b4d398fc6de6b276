"""Sizes that real datasets reach. Time at these sizes is for benchmarks/scale.py."""

import shutil
import tracemalloc

from support import Scenes


def test_scoring_holds_no_image_longer_than_it_must(tmp_path):
    scenes, peaks = Scenes(tmp_path, ["0"], (300, 400)), []
    for index in range(1, 400):
        for file in ("photos/{}.png", "truth/{}.png", "guesses/{}.png"):
            shutil.copy(tmp_path / file.format(0), tmp_path / file.format(index))
    for limit in (1, 100, 400):
        tracemalloc.start()
        scenes.score(limit=limit)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 300 < 300 * 400 / 10

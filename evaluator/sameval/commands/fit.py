"""`fit`: train a head on labelled photos, in memory that does not grow with their number."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sameval.core.arguments import checked
from sameval.core.batch import Progress, quiet
from sameval.core.options import Compute, Data, PathName
from sameval.data.datasets import find_datasets
from sameval.data.pairs import Pair, check_pairs
from sameval.data.photos import read_photo
from sameval.inference.model import Model
from sameval.methods.head.detector import Head, Origin, write_head
from sameval.methods.head.features import describe, encode, shrink
from sameval.methods.head.network import train
from sameval.methods.method import Sample
from sameval.scoring.protocols import STANDARD
from sameval.work.loading import model_for
from sameval_models.errors import SamevalError

PIXELS_AN_IMAGE = 600
MOST_PIXELS = 300_000
GAMMAS = (1, 0.6, 1.5)
"""Each pixel is taken from its photo as it is, brightened or darkened. The encoder runs once."""


@checked
def fit(
    data: Data | str,
    output: PathName,
    compute: Compute | None = None,
    *,
    colour_only: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Path:
    """Fit a head on `data`, by default its training split, and write it to `output`."""
    path, compute = Path(output), compute or Compute()
    if seed < 0:
        raise SamevalError(f"--seed must be at least 0, not {seed}.")
    _check_output(path, overwrite)
    pairs = [
        p for dataset in find_datasets(data, "train") for p in check_pairs(dataset, True, progress)
    ]
    if not any(pair.truth.range.peak for pair in pairs) or len(pairs) > MOST_PIXELS:
        raise SamevalError(
            f"Fitting needs masks with some shadow, and {MOST_PIXELS} images at most."
        )
    model = model_for(compute, cache=True)
    outputs = [] if colour_only else model.head_outputs()

    random = np.random.default_rng(seed)
    pixels, tokens, shadow = _examples(pairs, model, outputs, random, progress)
    if not 0 < shadow.mean() < 1:
        raise SamevalError("The masks are all shadow, or have too little of it to fit on.")
    layers = train(pixels, tokens, shadow, random, progress)
    manifest, hashes = model.exported.manifest, sorted(pair.photo.sha256 for pair in pairs)
    origin = Origin(manifest.architecture, manifest.sha256, outputs, seed, hashes, among_alike=True)
    write_head(path, layers, pixels.shape[1], origin)
    return path


def _check_output(path: Path, overwrite: bool) -> None:
    """Before the slow work: the folder takes files, and nothing but a head would be replaced."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            Head.open(path)
    except OSError as error:
        raise SamevalError(f"--output: cannot write {path}: {error.strerror}.") from error
    except SamevalError as error:
        raise SamevalError(f"--output: {path} exists, and is not a head.") from error
    if path.exists() and not overwrite:
        raise SamevalError(f"--output: {path} is a head already. Give --overwrite to replace it.")


def _examples(
    pairs: Sequence[Pair],
    model: Model,
    outputs: list[str],
    random: np.random.Generator,
    progress: Progress,
) -> list[np.ndarray]:
    """The pixel features, token features and label of some random pixels of each image."""
    count = min(PIXELS_AN_IMAGE, MOST_PIXELS // len(pairs))
    tables: list[np.ndarray] = []
    for index, pair in enumerate(pairs):
        progress("Encoding", index, len(pairs))
        photo = read_photo(pair.photo.path)
        encoded = encode(Sample(model, photo, on_host=outputs), outputs)
        views = [describe(_with_gamma(photo, gamma), encoded) for gamma in GAMMAS]
        truth = shrink((pair.truth.read() > STANDARD.count_above).astype(np.float32))
        y, x = random.integers(truth.shape, size=(count, 2)).T
        chosen = random.integers(len(views), size=(count, 1))
        pixels = np.choose(chosen, [view.pixels[y, x] for view in views])
        rows = [pixels, views[0].tokens_at(y, x).astype(np.float16), truth[y, x]]
        tables = tables or [np.empty((len(pairs) * count, *r.shape[1:]), r.dtype) for r in rows]
        for table, part in zip(tables, rows, strict=True):
            table[index * count : (index + 1) * count] = part
    progress("Encoding", len(pairs), len(pairs))
    return tables


def _with_gamma(photo: np.ndarray, gamma: float) -> np.ndarray:
    return cv2.LUT(photo, np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))

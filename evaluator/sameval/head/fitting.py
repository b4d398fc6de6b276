"""`fit`: train a head on labelled photos, in memory that does not grow with their number."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sameval.batch import Progress, log, quiet
from sameval.data.datasets import find_datasets
from sameval.data.pairs import Pair, check_pairs
from sameval.data.photos import read_photo
from sameval.head.detector import Head, Origin, write_head
from sameval.head.features import describe, shrink
from sameval.head.network import train
from sameval.inference.model import Model, load_model
from sameval.options import Compute, Data, PathName
from sameval.scoring.protocols import STANDARD
from sameval_models.errors import SamevalError

PIXELS_AN_IMAGE = 400
MOST_PIXELS = 300_000


def fit(
    data: Data | str,
    output: PathName,
    compute: Compute | None = None,
    *,
    colour_only: bool = False,
    seed: int = 0,
    progress: Progress = quiet,
) -> Path:
    """Fit a head on `data`, by default its training split, and write it to `output`."""
    path, compute = Path(output), compute or Compute()
    if seed < 0:
        raise SamevalError(f"--seed must be at least 0, not {seed}.")
    _check_output(path)
    pairs = [
        p for dataset in find_datasets(data, "train") for p in check_pairs(dataset, True, progress)
    ]
    if not any(pair.truth.peak for pair in pairs) or len(pairs) > MOST_PIXELS:
        raise SamevalError(
            f"Fitting needs masks with some shadow, and {MOST_PIXELS} images at most."
        )
    model = load_model(
        compute.model,
        checkpoint=compute.checkpoint,
        device=compute.one_device(),
        precision=compute.precision,
    )
    log.info("Device: %s", model.device)
    # The last stage but one keeps more of the lighting than the embedding does.
    stages = [name for name in model.encoder.outputs if name.startswith("stage_")]
    outputs = [] if colour_only else [*stages[-2:][:1], "embedding"]

    random = np.random.default_rng(seed)
    pixels, tokens, shadow = _examples(pairs, model, outputs, random, progress)
    if not 0 < shadow.mean() < 1:
        raise SamevalError("The masks are all shadow, or have too little of it to fit on.")
    layers = train(pixels, tokens, shadow, random, progress)
    manifest, hashes = model.exported.manifest, sorted(pair.photo.sha256 for pair in pairs)
    origin = Origin(manifest.architecture, manifest.sha256, outputs, seed, hashes)
    write_head(path, layers, pixels.shape[1], origin)
    return path


def _check_output(path: Path) -> None:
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
        features = describe(read_photo(pair.photo.path), model, outputs)
        truth = shrink((pair.truth.read() > STANDARD.count_above).astype(np.float32))
        y, x = random.integers(truth.shape, size=(count, 2)).T
        rows = [features.pixels[y, x], features.tokens_at(y, x).astype(np.float16), truth[y, x]]
        tables = tables or [np.empty((len(pairs) * count, *r.shape[1:]), r.dtype) for r in rows]
        for table, part in zip(tables, rows, strict=True):
            table[index * count : (index + 1) * count] = part
    progress("Encoding", len(pairs), len(pairs))
    return tables

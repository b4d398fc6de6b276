"""Small inputs with known answers, and ways to run the command line."""

import json
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import sameval
from sameval.core.rle import Rle
from sameval_exporter.sam1 import Vit
from sameval_exporter.sam2 import Hiera

SHARED = Path(__file__).parents[2] / "shared"
FIXTURES = Path(__file__).parent / "fixtures"
COMMAND = [sys.executable, "-m", "sameval"]
# Random weights pass no filter, so these turn them off.
QUICK = sameval.Settings(2, pred_iou_thresh=0, stability_score_thresh=0, box_nms_thresh=1)
QUICK_OPTIONS = [
    *("--points-per-side", 2, "--pred-iou-thresh", 0),
    *("--stability-score-thresh", 0, "--box-nms-thresh", 1),
]
TINY_VIT, TINY_HIERA = Vit(16, 8, (14, 64)), Hiera(8, 12)


def tiny_weights(seed=0, architecture=TINY_VIT):
    random, weights = np.random.default_rng(seed), {}
    for name, shape in architecture.shapes().items():
        if len(shape) == 1:
            value = name.endswith("weight") + 0.2 * random.normal(size=shape)
        elif "rel_pos" in name or shape[0] <= 4 or "pos_embed" in name:
            value = 0.3 * random.normal(size=shape)
        else:
            value = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        weights[name] = value.astype(np.float32)
    return weights


def periodic_weights():
    """Weights that repeat, so that files made from them are small enough to keep as fixtures."""
    cycle, weights = np.random.RandomState(4).normal(size=61).round(1), {}
    for name, shape in TINY_VIT.shapes().items():
        value = np.resize(np.roll(cycle, len(name)), shape) / np.sqrt(np.prod(shape[1:]))
        weights[name] = (1 + value / 8 if len(shape) == 1 and "weight" in name else value).astype(
            "f"
        )
        if "upscaling" in name and len(shape) > 1:
            weights[name] += np.random.RandomState(0).choice([-1, 1], shape)
    weights["prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"][1] = 0
    return weights


def unpack(name, folder):
    with tarfile.open(FIXTURES / name) as archive:
        archive.extractall(folder, filter="data")


def cli(*arguments, fails=False, **options):
    """Run the command line, which must never show a traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert "Traceback" not in done.stderr
    assert bool(done.returncode) == fails, done.stderr
    return done


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Tests run as a background job would pass on the shell's order to ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.003)


def counts(results):
    return [(row.tp, row.fp, row.fn, row.tn) for result in results for row in result.rows]


def printed_counts(text):
    return [(row["tp"], row["fp"], row["fn"], row["tn"]) for row in json.loads(text)["results"]]


def plain_counts(predicted, truth):
    cells = [predicted & truth, predicted & ~truth, ~predicted & truth, ~predicted & ~truth]
    return tuple(int(cell.sum()) for cell in cells)


def contents(folder):
    """Every visible file under a folder."""
    paths = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if "/." not in f"/{name}"}


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def grey(mask):
    return mask * np.uint8(255)


def write_masks(path, masks):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([{"segmentation": Rle.from_pixels(m).to_coco()} for m in masks]))


class Scenes:
    """Photos with ground truth, predictions and masks in amg.py's layout, all of rectangles."""

    def __init__(self, root, names=("a", "b", "c"), size=(24, 40)):
        self.root, self.names = root, list(names)
        self.photos, self.truths, self.guesses = {}, {}, {}
        random = np.random.default_rng(1)

        def rectangle():
            mask, (y, x) = np.zeros(size, bool), random.integers(1, np.array(size) // 2)
            mask[y : y + size[0] // 2, x : x + size[1] // 3] = True
            return mask

        for name in self.names:
            truth, guess = self.truths[name], self.guesses[name] = rectangle(), rectangle()
            photo = random.integers(150, 250, (*size, 3)) * np.where(truth, 0.3, 1)[..., None]
            self.photos[name] = photo.astype(np.uint8)
            save(root / "photos" / f"{name}.png", self.photos[name])
            save(root / "truth" / f"{name}.png", grey(truth))
            save(root / "guesses" / f"{name}.png", grey(guess))
            write_masks(root / "masks" / f"{name}.json", [guess, rectangle(), ~truth])
        self.options = ["--images", root / "photos", "--ground-truth", root / "truth"]

    def data(self, **more):
        return sameval.Data(images=self.root / "photos", ground_truth=self.root / "truth", **more)

    def expected(self, names=None):
        """The counts of the guesses."""
        rows = [plain_counts(self.guesses[n], self.truths[n]) for n in names or self.names]
        return tuple(np.sum(rows, axis=0).tolist())

    def score(self, limit=None, list_file=None, target=None, **options):
        data = self.data(limit=limit, list_file=list_file, target=target)
        return sameval.score(data=data, predictions=self.root / "guesses", **options)

    def replace(self, folder, write, suffix=".png", **options):
        """Save the masks of a folder again, as `write` makes them."""
        for name, mask in (self.truths if folder == "truth" else self.guesses).items():
            (self.root / folder / f"{name}.png").unlink()
            path = self.root / folder / f"{name}{suffix}"
            if suffix.endswith(".npy"):
                np.save(path, write(mask))
            else:
                save(path, write(mask), **options)

"""Time each command, and the Python API, from 257x257 to 24 megapixels. Linux only.

usage: wide.py PHOTO TRUTH [WORD...]   Only the cases whose name holds one of the words are run.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, ImageFilter

SIZES = {"small": (257, 257), "vga": (640, 480), "large": (6000, 4000)}
TINY = "--model sam2.1_hiera_tiny"
GENERATE = f"generate {TINY} --output {{output}} --input"
RLE = "--convert-to-rle"
NO_FILTERS = "--pred-iou-thresh 0 --stability-score-thresh 0 --box-nms-thresh 1"
SWEEP = "--sweep pred_iou_thresh=0.6,0.7,0.8 --sweep stability_score_thresh=0.85,0.9,0.95"
LOOSEST = "--pred-iou-thresh 0.6 --stability-score-thresh 0.85"
PROMPTS = "--select box --select click"
MEASURES = ["mae", "s-measure", "e-measure", "max-f", "weighted-f", "iou", "mean-ber"]
MODEL = "import sameval as s; m = s.load_model('sam2.1_hiera_tiny')"


def cases():
    """Arguments of the command line, or Python code."""
    yield "help", "--help"
    yield "export", "export sam2.1_hiera_tiny --output model"
    for size, (width, height) in SIZES.items():
        photo, data = f"{size}/photos/a.jpg", f"--images {size}/photos --ground-truth {size}/truth"
        x, y = width // 2, height // 2
        measures = " ".join(f"--measure {name}" for name in MEASURES)
        for name, case in {
            "generate": f"{GENERATE} {photo} {RLE}",
            "segment": f"segment {photo} {TINY} --point {x},{y} --output {{output}}.png",
            "Predictor": f"{MODEL}; p = s.Predictor(m); p.set_image('{photo}'); "
            f"p.predict([[{x}, {y}]], [1])",
            "boxes and clicks": f"run {data} {TINY} {PROMPTS} --output {size}/run",
            "all measures": f"score {data} --predictions {size}/maps {measures}",
            "report": f"report {size}/run --output {{output}}",
        }.items():
            yield f"{name}, {width}x{height}", case
    run = f"run --images vga/photos --ground-truth vga/truth {TINY} --output {{output}}"
    yield "sweep of nine", f"{run} {SWEEP}"
    yield "sweep's loosest alone", f"{run} {LOOSEST}"
    yield "MaskGenerator, 640x480", f"{MODEL}; s.MaskGenerator(m).generate('vga/photos/a.jpg')"
    yield "generate with no filters, 640x480", f"{GENERATE} vga/photos {RLE} {NO_FILTERS}"
    yield "generate to PNG, 6000x4000", f"{GENERATE} large/photos"


def timed(arguments, folder):
    """Seconds and peak gigabytes of a Python process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def prepare(photo, truth, folder):
    mask = Image.open(truth).convert("L")
    parts = {"photos/a.jpg": Image.open(photo), "truth/a.png": mask}
    parts["maps/a.png"] = mask.rotate(3).filter(ImageFilter.GaussianBlur(4))
    for (name, size), (part, image) in itertools.product(SIZES.items(), parts.items()):
        (path := Path(folder, name, part)).parent.mkdir(parents=True)
        image.resize(size, Image.NEAREST if image is mask else Image.BICUBIC).save(path)


def main(photo, truth, *words):
    os.environ["SAMEVAL_CACHE_GB"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as other:  # This process's peak would count as its children's.
            other.submit(prepare, photo, truth, folder).result()
        print("| Case | Seconds, with loading | Peak GB |\n|---|---|---|")
        for index, (name, case) in enumerate(cases()):
            if not words or any(word in name for word in words):
                command = ["-m", "sameval", *case.format(output=index).split()]
                seconds, gigabytes = timed(["-c", case] if "import" in case else command, folder)
                print(f"| {name} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Time each command, and the Python API, from 257x257 to 24 megapixels. Linux only.

usage: wide.py PHOTO [WORD...]      Only the cases whose name holds one of the words are run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

SIZES = {"small": (257, 257), "vga": (640, 480), "large": (6000, 4000)}
GENERATE = "generate --model vit_b --output {output} --input"
RLE = "--convert-to-rle"
NO_FILTERS = "--pred-iou-thresh 0 --stability-score-thresh 0 --box-nms-thresh 1"
CROPS = "--crop-n-layers 1 --crop-n-points-downscale-factor 2"
API = "import sameval as s; s.MaskGenerator(s.load_model('vit_b')).generate('vga.jpg')"
CASES = {
    "help": "--help",
    "export": "export vit_b --output model",
    "export again": "export vit_b --output model",
    "257x257, RLE": f"{GENERATE} small.jpg {RLE}",
    "640x480, RLE": f"{GENERATE} vga.jpg {RLE}",
    "640x480, PNG": f"{GENERATE} vga.jpg",
    "640x480, Python API": None,
    "640x480, filters off": f"{GENERATE} vga.jpg {RLE} {NO_FILTERS}",
    "640x480, crops": f"{GENERATE} vga.jpg {RLE} {CROPS}",
    "24 MP, RLE": f"{GENERATE} large.jpg {RLE}",
    "24 MP, PNG": f"{GENERATE} large.jpg",
    "24 MP, clean-up": f"{GENERATE} large.jpg {RLE} --min-mask-region-area 100",
}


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


def main(photo, *words):
    with tempfile.TemporaryDirectory() as folder:
        for name, size in SIZES.items():
            Image.open(photo).resize(size).save(Path(folder, f"{name}.jpg"), quality=92)
        print("| Case | Seconds, with loading | Peak GB |\n|---|---|---|")
        for index, (name, command) in enumerate(CASES.items()):
            if not words or any(word in name for word in words):
                cli = ["-m", "sameval", *(command or "").format(output=index).split()]
                seconds, gigabytes = timed(cli if command else ["-c", API], folder)
                print(f"| {name} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

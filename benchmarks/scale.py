"""Time and memory of everything but the model, at 2,100 and 21,000 images. Linux only."""

import json
import os
import tempfile
from pathlib import Path

from wide import timed

PREPARE = """
import json, numpy as np
from PIL import Image
from sameval.data.demo import draw_scene
from sameval.core.rle import Rle
photo, mask = (part[::2, ::2] for part in draw_scene(1))
Image.fromarray(photo).save("photos.png")
Image.fromarray(mask).save("truth.png")
masks = [{"segmentation": Rle.from_pixels(np.roll(mask, i)).to_coco()} for i in range(5)]
open("masks.json", "w").write(json.dumps(masks))
"""
DATA = "--images photos --ground-truth truth"


def main():
    print("| Images | Command | Seconds | Peak GB |\n|---|---|---|---|")
    for count in (2_100, 21_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            timed(["-c", PREPARE], folder)
            for file in list(folder.iterdir()):
                (folder / file.stem).mkdir()
                for index in range(count):
                    os.link(file, folder / file.stem / f"{index}{file.suffix}")

            def measure(label, command, count=count, folder=folder):
                seconds, gigabytes = timed(["-m", "sameval", *command.split()], folder)
                print(f"| {count} | {label} | {seconds:.1f} | {gigabytes:.2f} |", flush=True)

            measure("score and keep", f"score {DATA} --masks masks --output run")
            measure("score", "score run")
            # As if `run` had stored them, so that it does all its work but the model's.
            record = json.loads((folder / "run/run.json").read_text())
            record["identity"]["kind"], record["sources"] = "sameval", {}
            for file in (folder / "run/masks").iterdir():
                stored = json.loads(file.read_text())
                del stored["source_sha256"]
                file.write_text(json.dumps(stored))
            (folder / "run/run.json").write_text(json.dumps(record))
            measure("run, all stored", f"run {DATA} --model vit_b --output run")


if __name__ == "__main__":
    main()

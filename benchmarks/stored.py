"""Time `score` and `report`, which need no model. Linux only.

usage: stored.py ROOT MASKS      ROOT holds SBU and UCF; MASKS are UCF's, as JSON files of RLEs.

SBU gets UCF's masks, stretched to each photo's size, and 2,100 images are UCF's over and over.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import sameval
from sameval.core.rle import Rle
from sameval.data.datasets import find_datasets
from sameval.data.pairs import check_pairs
from sameval.store.amg import read_masks
from wide import timed


def stretched(mask, size):
    edges = np.unique(mask.edges * np.prod(size) // np.prod(mask.size))
    return {"segmentation": Rle(size, edges[: len(edges) // 2 * 2]).to_coco()}


def main(root, masks):
    sbu, ucf = (check_pairs(d, False) for d in find_datasets(sameval.Data(["sbu", "ucf"], root)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("sbu", "photos", "truth", "masks"):
            (folder / part).mkdir()
        found = [read_masks(masks / f"{pair.photo.name}.json", pair.photo.size) for pair in ucf]
        for index, pair in enumerate(sbu):
            records = [stretched(mask, pair.photo.size) for mask in found[index % len(ucf)]]
            (folder / f"sbu/{pair.photo.name}.json").write_text(json.dumps(records))
        for index in range(2100):
            pair = ucf[index % len(ucf)]
            (folder / f"photos/{index}.jpg").symlink_to(pair.photo.path)
            (folder / f"truth/{index}.png").symlink_to(pair.truth.path)
            (folder / f"masks/{index}.json").symlink_to(masks / f"{pair.photo.name}.json")

        many = "--images photos --ground-truth truth --masks masks"
        for label, command in {
            "score, UCF": f"score --dataset ucf --root {root} --masks {masks}",
            "score, SBU": f"score --dataset sbu --root {root} --masks sbu",
            "score and keep, UCF": f"score --dataset ucf --root {root} --masks {masks} --output a",
            "report, UCF": "report a --output report-a",
            "score and keep, 2,100": f"score {many} --output b",
            "report, 2,100": "report b --output report-b",
        }.items():
            seconds, gigabytes = timed(["-m", "sameval", *command.split()], folder)
            print(f"| {label} | {seconds:.1f} s | {gigabytes:.2f} GB |", flush=True)
        sizes = {path.name: path.stat().st_size / 1e6 for path in folder.glob("report-b/**/*")}
        print(f"2,100 images: page {sizes['index.html']:.1f} MB, all {sum(sizes.values()):.1f} MB")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))

"""Time sameval beside Meta's generator and the transformers pipeline, on Linux.

The peers need their own environment, with torch, torchvision, segment-anything, transformers
and pycocotools.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pycocotools import mask as coco

import sameval
from floor import print_floor
from sameval.machine import gpus, processor
from sameval_exporter.checkpoint import open_checkpoint
from sameval_exporter.folder import download
from sameval_models.catalog import CATALOG

PEERS = ["meta", "transformers", "meta_as_it_comes"]


def agreement(reference, found, level):
    """The share of masks with a partner at that IoU, out of the larger set."""
    matched = total = 0
    for a, b in zip(reference, found, strict=True):
        close = np.atleast_2d(coco.iou(a, b, [0] * len(b))) >= level
        matched += min(close.any(axis=0).sum(), close.any(axis=1).sum())
        total += max(len(a), len(b))
    return matched / max(total, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--peer-python", required=True, help="the peers' interpreter")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS[:2])
    parser.add_argument("--model", choices=CATALOG, default="vit_b")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    args = parser.parse_args()

    published = CATALOG[args.model]
    sameval.export(args.model)
    file = download(published)
    weights = {"file": str(file), "names": open_checkpoint(file).names, **vars(published)}
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "weights").write_text(json.dumps(weights))
        for name in ["sameval", *args.peers]:
            python = sys.executable if name == "sameval" else args.peer_python
            script = Path(__file__).with_name("contenders.py")
            options = [args.model, args.device, args.precision, scratch / "weights", scratch / name]
            subprocess.run([python, script, name, *options, *args.photos], check=True)
            results[name] = json.loads((scratch / name).read_text())

        print(f"{args.model}, {args.device}, {args.precision}; {processor()}", *gpus())
        print("| Generator | Setting | Load, s | Image, s | Against sameval | Peak GB ", end="")
        print(f"| Same as {args.peers[0]} | At IoU 0.9 |\n" + "|---" * 8 + "|")
        reference, ours = results[args.peers[0]]["masks"], results["sameval"]["seconds"]
        for name, result in results.items():
            mean = statistics.mean(result["seconds"])
            same, close = (agreement(reference, result["masks"], level) for level in (0.999, 0.9))
            print(
                f"| {name} | {result['setting']} | {result['load']:.1f} | {mean:.2f} "
                f"| {mean / statistics.mean(ours):.1f}x | {result['gigabytes']:.1f} "
                f"| {same:.0%} | {close:.0%} |",
                flush=True,
            )
        print_floor(args.model, args.device, args.precision, args.photos[0], scratch)


if __name__ == "__main__":
    main()

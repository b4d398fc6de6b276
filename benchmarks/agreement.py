"""How well two runs on the same images agree: the share of masks with a partner, and each BER.

usage: agreement.py REFERENCE_RUN RUN
"""

import json
import sys
from pathlib import Path

from pycocotools import mask as coco

import sameval


def share_matched(reference, found, level):
    """Of each image's RLEs: the share with a partner at that IoU, out of the larger set."""
    matched = total = 0
    for a, b in zip(reference, found, strict=True):
        if a and b:
            close = coco.iou(a, b, [0] * len(b)) >= level
            matched += min(close.any(axis=0).sum(), close.any(axis=1).sum())
        total += max(len(a), len(b))
    return matched / max(total, 1)


def compare_runs(reference, run, data=None):
    (result,), (wanted,) = (
        sameval.score(r, data, protocol="standard", select=["f-measure", "iou"])
        for r in (run, reference)
    )
    if wanted.image_names != result.image_names:
        sys.exit("The two runs are on different images.")

    def masks(folder):
        files = (Path(folder, "masks", f"{name}.json") for name in result.image_names)
        return [[m["segmentation"] for m in json.loads(f.read_text())["masks"]] for f in files]

    a, b = masks(reference), masks(run)
    bers = ", ".join(
        f"{x.selection} {x.ber:.2f} to {y.ber:.2f}"
        for x, y in zip(wanted.rows, result.rows, strict=True)
    )
    return (
        f"{result.about.label} against {wanted.about.label}, {len(a)} images, "
        f"{sum(map(len, a))} masks: {share_matched(a, b, 0.9):.1%} at IoU 0.9; BER of {bers}"
    )


if __name__ == "__main__":
    print(compare_runs(*sys.argv[1:]))

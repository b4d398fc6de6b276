import resource
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from sameval import MaskGenerator, SamevalError, Settings
from support import QUICK, cli
from test_filter import Planted


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("size", [(11_000, 11_000), (60_000, 60_000), (70_000, 2)])
def test_a_huge_image_is_refused_from_its_header(tmp_path, size):
    Image.new("RGB", (1, 1)).save("huge.png")
    data = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", *size) + data[24:29]
    (tmp_path / "huge.png").write_bytes(
        data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:]
    )
    done = cli("generate", "--input", "huge.png", "--output", "out", fails=True, preexec_fn=capped)
    assert "huge.png" in done.stderr
    assert "120 megapixels" in done.stderr


@pytest.mark.parametrize("option", ["--points-per-side", "--crop-n-layers", "--workers"])
def test_a_huge_option_is_refused(option):
    assert (
        option
        in cli("run", "--dataset", "demo", option, 10**6, fails=True, preexec_fn=capped).stderr
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"points_per_side": 0},
        {"points_per_side": 2.5},
        {"points_per_side": None},
        {"point_grids": [[(0.5, 2)]]},
        {"point_grids": [[(0.5, 0.5)]], "crop_n_layers": 1},
        {"points_per_batch": 0},
        {"pred_iou_thresh": float("nan")},
        {"box_nms_thresh": 70},
        {"stability_score_offset": -1},
        {"crop_n_points_downscale_factor": 64, "crop_n_layers": 1},
    ],
)
def test_settings_out_of_range_are_named(settings):
    with pytest.raises(SamevalError, match=next(iter(settings)).replace("_", "-")):
        Settings(**settings)


def test_more_than_128_masks_of_4096_by_4096(model):
    """Together they have more pixels than a 32-bit index can count."""
    logits = np.full((147, 256, 256), -9, np.float32)
    for index, mask in enumerate(logits):
        mask[index + 40 : index + 60, 200:220] = 9
    fake = Planted(model, logits, np.linspace(1, 0.5, 147, dtype="f"))
    masks = MaskGenerator(fake, QUICK, points_per_side=7).generate(np.zeros((4096, 4096, 3), "B"))
    assert [m.rle.box for m in masks] == [
        (3200, 16 * i + 640, 3519, 16 * i + 959) for i in range(147)
    ]

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import sameval
from sameval import MaskGenerator, SamevalError
from sameval.inference import runtime
from support import QUICK, QUICK_OPTIONS, cli, contents, counts, save


def records(masks):
    return [mask.to_dict("coco_rle") for mask in masks]


@pytest.mark.parametrize("layers", [0, 1])
def test_an_image_may_have_no_mask(model, scenes, layers):
    strict = {"stability_score_thresh": 1, "stability_score_offset": 100, "min_mask_region_area": 5}
    generator = MaskGenerator(model, QUICK, crop_n_layers=layers, **strict)
    assert generator.generate(scenes.photos["a"]) == []


@pytest.mark.parametrize("size", [(1, 1), (16, 400), (400, 16), (1, 5000)])
@pytest.mark.parametrize("layers", [0, 1])
def test_odd_sizes(model, random, size, layers):
    photo = random.integers(256, size=(*size, 3), dtype=np.uint8)
    generator = MaskGenerator(model, QUICK, points_per_side=1, crop_n_layers=layers)
    assert {mask.pixels().shape for mask in generator.generate(photo)} == {size}


def test_batch_size_does_not_matter(model, scenes):
    first, *others = (
        MaskGenerator(model, QUICK, points_per_side=3, points_per_batch=size).generate(
            scenes.photos["a"]
        )
        for size in (1, 2, 4, 64)
    )
    assert len(first) == 27
    for masks in others:
        assert [m.rle.to_coco() for m in masks] == [m.rle.to_coco() for m in first]
        assert [m.predicted_iou for m in masks] == pytest.approx(
            [m.predicted_iou for m in first], abs=1e-5
        )


def test_image_order_does_not_matter(model, scenes):
    generator = MaskGenerator(model, QUICK)
    found = [records(generator.generate(scenes.photos[name])) for name in "aba"]
    assert found[0] == found[2] != found[1]


def test_both_outputs_hold_the_same_masks(tiny, model, scenes, tmp_path):
    common = ["generate", "--model-type", tiny, "--input", scenes.root / "photos", *QUICK_OPTIONS]
    assert "Device: cpu" in cli(*common, "--output", "pngs", "--device", "cpu").stderr
    cli(*common, "--output", "rles", "--convert-to-rle", "--device", "cpu")
    written = json.loads((tmp_path / "rles/a.json").read_text())
    masks = MaskGenerator(model, QUICK).generate(scenes.photos["a"])
    assert written == records(masks)
    rows = list(csv.DictReader((tmp_path / "pngs/a/metadata.csv").read_text().splitlines()))
    for row, record, mask in zip(rows, written, masks, strict=True):
        pixels = np.array(Image.open(tmp_path / f"pngs/a/{row['id']}.png"))
        assert (pixels == 255 * coco.decode(record["segmentation"])).all()
        assert (mask.to_dict()["segmentation"] == (pixels > 0)).all()
        assert (int(row["area"]), int(row["bbox_w"])) == (record["area"], record["bbox"][2])
    first, second = (counts(sameval.score(data=scenes.data(), masks=f)) for f in ("pngs", "rles"))
    assert first == second


def test_generate_does_only_what_is_new(compute, scenes, tmp_path):
    photos, output = scenes.root / "photos", tmp_path / "out"
    sameval.generate(photos, output, compute, QUICK)
    untouched = (output / "c/0.png").stat().st_mtime_ns
    shutil.copy(photos / "c.png", photos / "a.png")
    sameval.generate(photos, output, compute, QUICK)
    assert contents(output / "a") == contents(output / "c")
    assert (output / "c/0.png").stat().st_mtime_ns == untouched
    with pytest.raises(SamevalError, match="points_per_side is 2 there, and 3 here"):
        sameval.generate(photos, output, compute, replace(QUICK, points_per_side=3))


def test_generate_loses_no_files(compute, scenes, tmp_path):
    save(tmp_path / "out/a/mine.png", scenes.photos["a"])
    with pytest.raises(SamevalError, match="did not write them"):
        sameval.generate(scenes.root / "photos", "out", compute, QUICK)
    assert (tmp_path / "out/a/mine.png").exists()
    save(scenes.root / "photos/a.jpg", scenes.photos["a"])
    with pytest.raises(SamevalError, match="share a stem"):
        sameval.generate(scenes.root / "photos", "new", compute, QUICK)


@pytest.mark.parametrize(
    "image", [np.zeros((4, 4, 3)), np.zeros((4, 4), "B"), np.zeros((0, 4, 3), "B")]
)
def test_wrong_arrays_are_refused(model, image):
    with pytest.raises(SamevalError, match="image"):
        MaskGenerator(model).generate(image)


def test_cuda_that_cannot_load_is_an_error(tiny, scenes):
    done = cli("run", *scenes.options, "--model", tiny, "--device", "cuda:99", fails=True)
    assert "CUDA cannot load" in done.stderr
    assert not done.stdout


@pytest.mark.skipif(bool(runtime.cuda_problem(0)), reason="needs a GPU")
def test_cuda_gives_the_masks_of_the_cpu(tiny, model, scenes):
    on_gpu = sameval.load_model(tiny, device="cuda")
    first, second = (MaskGenerator(m, QUICK).generate(scenes.photos["a"]) for m in (model, on_gpu))
    for a, b in zip(first, second, strict=True):
        assert (a.pixels() != b.pixels()).sum() <= 2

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
from sameval.methods.automatic.crops import point_grid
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


def test_own_points_and_a_fractional_factor(model, scenes):
    photo, grids = scenes.photos["a"], [point_grid(3), point_grid(2)]
    wanted = MaskGenerator(
        model, QUICK, points_per_side=3, crop_n_layers=1, crop_n_points_downscale_factor=1.5
    )
    own = MaskGenerator(model, QUICK, points_per_side=None, point_grids=grids, crop_n_layers=1)
    assert records(own.generate(photo)) == records(wanted.generate(photo))


def test_point_grids_and_uncompressed_rle_from_the_shell(tiny, scenes, tmp_path):
    (tmp_path / "grids.json").write_text("[[[0.25, 0.5]]]")
    options = ["--model", tiny, *QUICK_OPTIONS[2:], "--point-grids", "grids.json"]
    for _ in range(2):
        done = cli(
            "generate",
            "--input",
            scenes.root / "photos",
            "--output",
            "out",
            *options,
            "--uncompressed-rle",
        )
    assert "0 done now" in done.stderr
    written = json.loads((tmp_path / "out/a.json").read_text())
    assert [record["point_coords"] for record in written] == [[[10, 12]]] * 3
    assert all(sum(r["segmentation"]["counts"][1::2]) == r["area"] for r in written)


def test_files_among_the_masks_outlive_a_changed_photo(compute, scenes, tmp_path):
    photos, mine = scenes.root / "photos", [tmp_path / "out/a/notes.txt", tmp_path / "out/a/12.png"]
    sameval.generate(photos, "out", compute, QUICK)
    for path in mine:
        path.write_text("mine")
    shutil.copy(photos / "c.png", photos / "a.png")
    sameval.generate(photos, "out", compute, QUICK)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert contents(tmp_path / "out/c").items() < contents(tmp_path / "out/a").items()


@pytest.mark.parametrize("rle", [False, True])
def test_a_repeat_mends_what_a_power_cut_left(compute, scenes, tmp_path, rle):
    def generate(settings):
        sameval.generate(scenes.root / "photos", "out", compute, settings, convert_to_rle=rle)

    generate(QUICK)
    whole = contents(tmp_path / "out")
    for name in [*(["a.json"] if rle else ["a/3.png", "b/metadata.csv"]), ".sameval/output.json"]:
        (tmp_path / "out" / name).write_bytes(b"")
    with pytest.raises(SamevalError, match="other settings"):
        generate(replace(QUICK, points_per_side=1))
    generate(QUICK)
    assert contents(tmp_path / "out") == whole

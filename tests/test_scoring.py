import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import sameval
from sameval import SamevalError
from sameval.core.rle import Rle
from sameval.scoring.bootstrap import interval, resample
from sameval.scoring.protocols import PUBLISHED, STANDARD, Counts
from sameval.scoring.union import best_union
from support import Scenes, cli, counts, grey, plain_counts, save, write_masks


def clouds(seed, count, level=0.0):
    noise = np.random.default_rng(seed).normal(size=(count, 30, 41))
    return ndimage.gaussian_filter(noise, (0, 2, 2)) > level


def test_the_protocols_divide_differently():
    assert STANDARD.errors(Counts(30, 20, 10, 140)).tolist() == [18.75, 25, 12.5]
    assert PUBLISHED.errors(Counts(30, 20, 10, 90)).tolist() == [25, 40, 10]


def test_the_protocols_cut_grey_differently(tmp_path):
    scenes, ramp = Scenes(tmp_path, ["a"], (4, 256)), np.tile(np.arange(256, dtype="B"), (4, 1))
    for folder in ("truth", "guesses"):
        save(tmp_path / folder / "a.png", ramp)
    assert counts(scenes.score()) == [(520, 0, 0, 504), (520, 0, 500, 4)]
    write_masks(tmp_path / "masks/a.json", [ramp > 0, ramp > 125, ramp > 128])
    found = counts(sameval.score(data=scenes.data(), masks=tmp_path / "masks", select="iou"))
    assert found == [(520, 0, 0, 504), (508, 0, 512, 4)]


def test_selections_ties_and_no_mask(tmp_path):
    scenes, x = Scenes(tmp_path, ["a"], (4, 100)), np.tile(np.arange(100), (4, 1))
    truth, precise, generous = x < 40, x < 25, x < 55
    save(tmp_path / "truth/a.png", grey(truth))
    for masks, wanted in [
        ([generous, precise], [precise, generous]),
        ([x > 90, x > 50], [x > 90] * 2),
        ([], [x < 0] * 2),
    ]:
        write_masks(tmp_path / "masks/a.json", masks)
        found = counts(sameval.score(data=scenes.data(), masks=tmp_path / "masks"))
        assert found[:2] == [plain_counts(mask, truth) for mask in wanted]


@given(st.integers(0, 999), st.integers(0, 6), st.floats(0.1, 0.6))
def test_the_union_is_one_of_masks_and_no_single_step_beats_it(seed, count, share):
    truth, *masks = clouds(seed, count + 1, 0.1)
    gain = np.where(truth, 1 - share, -share)
    found = best_union(
        [Rle.from_pixels(m) for m in masks], Rle.from_pixels(truth), share
    ).to_pixels()
    inside = [mask for mask in masks if not (mask & ~found).any()]
    assert (np.any([truth & False, *inside], axis=0) == found).all()
    for rival in [truth & False, *masks, *(found | mask for mask in masks)]:
        assert gain[found].sum() >= gain[rival].sum() - 1e-6


def test_the_union_joins_the_parts_of_a_shadow(scenes):
    for name, truth in scenes.truths.items():
        odd = np.arange(truth.shape[1]) % 2 == 1
        write_masks(scenes.root / f"masks/{name}.json", [truth & odd, ~truth, truth & ~odd])
    select = ["union", "threshold", "iou"]
    rows = sameval.score(data=scenes.data(), masks=scenes.root / "masks", select=select)[0].rows
    assert [row.ber == 0 for row in rows[:3]] == [True, True, False]


def test_overlap_joins_the_masks_that_lie_within_the_truth(tmp_path):
    scenes, x = Scenes(tmp_path, ["a"], (4, 100)), np.tile(np.arange(100), (4, 1))
    save(tmp_path / "truth/a.png", grey(x < 40))
    inside, barely = (x >= 5) & (x < 20), (x >= 30) & (x < 41)
    write_masks(tmp_path / "masks/a.json", [x < 10, inside, barely, (x >= 22) & (x < 42), x < 0])
    found = sameval.score(data=scenes.data(), masks=tmp_path / "masks", select="overlap")
    assert counts(found)[0] == plain_counts((x < 20) | barely, x < 40)


@given(st.integers(0, 999), st.integers(0, 4))
def test_a_union_of_runs_is_that_of_their_pixels(seed, count):
    masks = clouds(seed, count)
    union = Rle.union([Rle.from_pixels(mask) for mask in masks], (30, 41))
    assert union.to_coco() == Rle.from_pixels(masks.any(axis=0)).to_coco()


def test_the_bootstrap_is_seeded_and_as_wide_as_theory(random):
    missed = random.integers(0, 101, 400)
    images = np.stack([100 - missed, 0 * missed, missed, 0 * missed + 100], axis=1)
    first, again, other = (interval(STANDARD.errors(resample(images, s))[:, 0]) for s in (1, 1, 2))
    assert first == again != other
    assert first[1] - first[0] == pytest.approx(2 * 1.96 * missed.std() / 2 / 20, rel=0.1)


def test_json_rows_and_an_undefined_ber(scenes):
    scenes.replace("truth", lambda m: grey(m & False))
    printed = cli("score", *scenes.options, "--predictions", scenes.root / "guesses", "--json")
    rows = json.loads(printed.stdout)["results"]
    assert list(rows[0]) == [
        *("dataset", "subset", "selection", "protocol", "images", "tp", "fp", "fn", "tn"),
        *("ber", "shadow_error", "non_shadow_error", "run", "settings", "measures"),
    ]
    assert [(row["protocol"], row["selection"], row["ber"]) for row in rows] == [
        ("standard", None, None),
        ("published", None, None),
    ]


def test_damaged_masks_are_all_named_and_give_no_number(scenes):
    rle = {"size": [24, 40], "counts": "oooooooooooo"}
    (scenes.root / "masks/a.json").write_text(json.dumps([{"segmentation": rle}]))
    (scenes.root / "masks/b.json").write_text('[{"segm')
    write_masks(scenes.root / "masks/c.json", [np.ones((40, 24), bool)])
    with pytest.raises(SamevalError, match=r"(?s)a\.json.*again.*b\.json.*c\.json is 24x40"):
        sameval.score(data=scenes.data(), masks=scenes.root / "masks")

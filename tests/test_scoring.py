import json

import numpy as np
import py_sod_metrics as sod
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import sameval
from sameval import SamevalError
from sameval.core.rle import Rle
from sameval.scoring.measures import interval, overlap_measures, resample, weighted_f_measures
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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(5))
def test_measures_agree_with_pysodmetrics(seed):
    truth, predicted = clouds(seed, 2, 0.05)
    kinds = {"with_dynamic": False, "with_adaptive": False, "with_binary": True}
    handlers = {
        "iou": sod.IOUHandler(**kinds),
        "f": sod.FmeasureHandler(**kinds, beta=0.3),
        "ber": sod.BERHandler(**kinds),
    }
    theirs, weighted = sod.FmeasureV2(handlers), sod.WeightedFmeasure(beta=1)
    for metric in (theirs, weighted):
        metric.step(grey(predicted), grey(truth))
    wanted = [theirs.get_results()[name]["binary"] for name in handlers]
    found = np.array(plain_counts(predicted, truth))
    assert [*overlap_measures(found), STANDARD.errors(found)[0] / 100] == pytest.approx(wanted)
    assert weighted_f_measures([predicted], truth) == pytest.approx([weighted.get_results()["wfm"]])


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
        *("ber", "shadow_error", "non_shadow_error"),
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

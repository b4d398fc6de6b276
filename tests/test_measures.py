import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import sameval
from sameval import SamevalError
from sameval.scoring.measures import MEASURES
from support import cli, counts, grey, plain_counts, save

pytestmark = pytest.mark.filterwarnings("ignore:This class")


def scene(seed, softness, level=0.05):
    """A map that is somewhat like its truth."""
    noise = np.random.default_rng(seed).normal(size=(2, 30, 41))
    truth, other = ndimage.gaussian_filter(noise, (0, 2, 2))
    logits = (truth + other / 2 - 0.05) / softness
    return np.uint8(128 + (127 if softness < 0.01 else 90) * np.tanh(logits)), grey(truth > level)


def pysodmetrics():
    """Not in the `test` extra, since it would hold numpy and OpenCV back. `.ci/run` adds it."""
    return pytest.importorskip("py_sod_metrics")


def theirs(pairs):
    sod = pysodmetrics()
    metrics = sod.MAE(), sod.Smeasure(), sod.Emeasure(), sod.Fmeasure(), sod.WeightedFmeasure()
    for metric in metrics:
        for prediction, truth in pairs:
            metric.step(prediction, truth)
    found = {name: value for metric in metrics for name, value in metric.get_results().items()}
    return {
        "mae": found["mae"],
        "s-measure": found["sm"],
        "e-measure": found["em"]["curve"].mean(),
        "max-f": found["fm"]["curve"].max(),
        "weighted-f": found["wfm"],
    }


@given(st.integers(0, 999), st.sampled_from([1e-9, 0.03, 0.3]), st.sampled_from([0.05, 9, -9]))
def test_measures_agree_with_pysodmetrics(seed, softness, level):
    pairs = [scene(seed, softness, level), scene(seed + 1, softness)]
    pairs.append((np.full_like(pairs[0][0], seed % 256), pairs[1][1]))
    wanted = theirs(pairs)
    result = sameval.score_arrays(*zip(*pairs, strict=True), measure=list(wanted))
    assert result.rows[0].measures == pytest.approx(wanted, abs=1e-5)


def test_measures_of_masks_agree_with_pysodmetrics():
    sod = pysodmetrics()
    kinds = {"with_dynamic": False, "with_adaptive": False, "with_binary": True}
    handlers = {
        "iou": sod.IOUHandler(**kinds),
        "mean-f": sod.FmeasureHandler(**kinds, beta=0.3),
        "mean-ber": sod.BERHandler(**kinds),
    }
    pairs = [(grey(soft > 125), truth) for soft, truth in (scene(seed, 0.1) for seed in range(5))]
    metric = sod.FmeasureV2(handlers)
    for pair in pairs:
        metric.step(*pair)
    wanted = {name: found["binary"] for name, found in metric.get_results().items()}
    wanted["mean-ber"] *= 100
    result = sameval.score_arrays(*zip(*pairs, strict=True), measure=list(wanted))
    assert result.rows[0].measures == pytest.approx(wanted)


def test_soft_maps_stay_soft_in_a_kept_run(scenes):
    pairs = [[part[:24, :40] for part in scene(seed, 0.3)] for seed in range(3)]
    for name, (soft, truth) in zip("abc", pairs, strict=True):
        save(scenes.root / f"guesses/{name}.png", soft)
        save(scenes.root / f"truth/{name}.png", truth)
    wanted = theirs(pairs)
    (direct,) = scenes.score(measure=list(wanted), output="kept")
    (kept,) = sameval.score("kept", measure=list(wanted))
    for result in (direct, kept):
        assert result.rows[0].measures == pytest.approx(wanted, abs=1e-5)
    assert counts([sameval.score_arrays(*zip(*pairs, strict=True))]) == counts([kept])
    said = cli("score", "kept", "--measure", "weighted-f").stdout
    assert all(text in said for text in ("Weighted F", f"{wanted['weighted-f']:.3f}", "stretched"))


@pytest.mark.parametrize(
    "form", [lambda m: m, grey, lambda m: m.astype("f")[None], lambda m: m.astype(int).tolist()]
)
def test_array_forms(scenes, form):
    result = sameval.score_arrays(*(map(form, m.values()) for m in (scenes.guesses, scenes.truths)))
    assert counts([result]) == [scenes.expected()] * 2


def test_a_nearly_black_array_among_soft_ones_is_soft():
    soft, truth = scene(0, 0.1)
    result = sameval.score_arrays([truth // 255, soft, soft], [truth] * 3)
    assert result.counts[0, 0, 0].tolist() == list(plain_counts(truth < 0, truth > 0))


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([], "only 0 predictions"),
        ([np.zeros((4, 5))] * 2, r"\(4, 5\)"),
        ([np.eye(4) * 9 - 5] * 2, "sigmoid"),
        ([np.eye(4) * np.nan] * 2, "nan"),
        ([np.eye(4, dtype="B"), np.eye(4, dtype="B") * 255], "one scale"),
    ],
)
def test_bad_arrays_are_named(predictions, message):
    with pytest.raises(SamevalError, match=message):
        sameval.score_arrays(predictions, [np.eye(4)] * 2)


def test_no_array_is_kept():
    soft, truth = (np.tile(part, (5, 5)) for part in scene(0, 0.1))
    peaks = []
    for count in (20, 220):
        tracemalloc.start()
        maps, truths = (soft.copy() for _ in range(count)), (truth.copy() for _ in range(count))
        sameval.score_arrays(maps, truths, measure=list(MEASURES))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 200 < soft.size / 20


def test_a_result_prints_briefly_shows_as_a_table_and_pickles(scenes):
    (result,) = scenes.score(name="<b>", measure="mae")
    assert len(repr(result).splitlines()) == 4
    assert f"{result.rows[0].ber:.2f}" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert pickle.loads(pickle.dumps(result)).rows == result.rows

import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import plain
import sameval
from sameval import Predictor, SamevalError
from sameval.core.rle import Rle
from sameval.methods.method import Sample
from sameval.methods.prompted.protocols import Boxes, next_click
from support import cli, counts, grey, save


@pytest.fixture
def predictor(model, scenes):
    predictor = Predictor(model)
    predictor.set_image(scenes.photos["a"])
    return predictor


@pytest.mark.parametrize("family", ["model", "model2"])
def test_masks_are_the_logits_at_the_photos_size(request, scenes, family):
    predictor = Predictor(request.getfixturevalue(family))
    predictor.set_image(scenes.root / "photos/a.png")
    full, scores, logits = predictor.predict([[5, 6]], [1], return_logits=True)
    assert (full.shape, scores.shape, logits.shape) == ((3, 24, 40), (3,), (3, 256, 256))
    wanted = [plain.full_size(one, (24, 40), family == "model2") for one in logits]
    np.testing.assert_allclose(full.clip(-20, 20), np.clip(wanted, -20, 20), atol=0.01)
    assert (predictor.predict([[5, 6]], [1])[0] == (full > 0)).all()


def test_sam_2_gives_up_an_unstable_lone_mask(model2, scenes, monkeypatch):
    predictor, ious = Predictor(model2), np.float32([0.9, 0.1, 0.7, 0.2])
    predictor.set_image(scenes.photos["a"])
    for level, score in [(99, 0.9), (0.01, 0.7)]:
        logits = np.full((4, 256, 256), level, np.float32)
        monkeypatch.setattr(model2, "predict", lambda *_, logits=logits: (logits, ious))
        _, scores, returned = predictor.predict(box=[1, 1, 9, 9], multimask_output=False)
        assert (scores[0], returned.max()) == pytest.approx((score, min(level, 32)))


def test_several_boxes_add_an_axis(predictor):
    boxes = [[1, 2, 20, 20], [10, 0, 39, 9]]
    masks = predictor.predict(box=boxes, multimask_output=False)[0]
    assert (masks == [predictor.predict(box=box, multimask_output=False)[0] for box in boxes]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"point_coords": [[1, 2]]}, "go together"),
        ({"point_coords": [[1, 2]], "point_labels": [1, 0]}, "each point"),
        ({"point_coords": [[1, 2]], "point_labels": [7]}, "each point"),
        ({"point_coords": [[1, np.nan]], "point_labels": [1]}, "finite"),
        ({"point_coords": np.ones((257, 2)), "point_labels": np.ones(257)}, "256 points"),
        ({"box": "all"}, "box"),
        ({"mask_input": np.zeros((24, 40))}, "mask_input"),
    ],
)
def test_bad_prompts_are_named(predictor, arguments, message):
    with pytest.raises(SamevalError, match=message):
        predictor.predict(**arguments)


def test_an_image_comes_first(model):
    with pytest.raises(SamevalError, match="set_image"):
        Predictor(model).predict(box=[0, 0, 1, 1])


def test_segment(tiny, predictor, scenes):
    photo = scenes.root / "photos/a.png"
    command = ["segment", photo, "--model", tiny, "--device", "cpu", "--point", "5,6"]
    done = cli(*command, "--negative", "30,9.5", "--box", "1,1,35,20", "--output", "m.png")
    assert done.stdout.split() == ["m.png", "m-overlay.png"]
    wanted = predictor.predict([[5, 6], [30, 9.5]], [1, 0], [1, 1, 35, 20], None, False)[0][0]
    assert (np.array(Image.open("m.png")) == grey(wanted)).all()
    assert Image.open("m-overlay.png").mode == "RGB"
    assert "did not write it" in cli(*command, "--output", photo, fails=True).stderr
    assert "40x24" in cli(*command, "--point", "50,1", "--output", "m.png", fails=True).stderr


def test_a_click_goes_deepest_into_the_larger_error():
    truth, mask = np.zeros((2, 9, 20), bool)
    truth[:5, :6] = True
    assert next_click(mask, truth, []) == (2, 2, 1)
    assert next_click(mask, truth, [(2, 2, 1)]) == (3, 2, 1)
    mask[2:7, 10:15] = True
    assert next_click(mask, truth, []) == (12, 4, 0)
    assert next_click(truth, truth, []) is None


def test_prompts_are_stored_need_no_grid_and_follow_the_truth(
    scenes, compute, tmp_path, graph_calls
):
    def run():
        return sameval.run(scenes.data(), compute, select=["box", "click"], clicks=2, output="run")

    def stored(name):
        return json.loads((tmp_path / f"run/{name}.json").read_text())["masks"]

    first = run()
    assert stored("box/a")[0]["boxes"] == [list(plain.box(scenes.truths["a"]))]
    (x, y), label = (stored("click/a")[0][key] for key in ("point", "label"))
    assert (len(stored("click/a")), label, scenes.truths["a"][y, x]) == (2, 1, True)
    assert graph_calls["kept"] == 0
    assert counts(sameval.score("run")) == counts(first)
    assert "Oracle" in cli("score", "run").stdout

    save(scenes.root / "truth/a.png", grey(scenes.truths["a"] & False))
    with pytest.raises(SamevalError, match=r"older than .*truth"):
        sameval.score("run")
    assert run()[0].counts[0, 0].tolist() == [[0, 0, 0, 24 * 40]] * 2
    assert graph_calls["encoder"] == 3


def test_thousands_of_specks_take_no_more_memory_than_one(model, monkeypatch):
    truth = np.zeros((90, 90), bool)
    truth[::2, ::2] = True
    answer = np.ones((4, 256, 256), np.float32), np.ones(4, np.float32)
    monkeypatch.setattr(model, "predict", lambda *_: answer)
    sample = Sample(model, np.zeros((90, 90, 3), np.uint8), Rle.from_pixels(truth))
    sample.embedding()
    tracemalloc.start()
    found = Boxes().predict(sample)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.facts[0]["boxes"]) == 2025
    assert peak < 12e6

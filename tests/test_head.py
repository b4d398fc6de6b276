import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import sameval
from sameval import Data, SamevalError
from sameval.commands import fit as fitting
from sameval.data.datasets import find_datasets
from sameval.methods.head.detector import Head
from sameval.methods.head.features import describe
from sameval.methods.head.smoothing import among_alike
from sameval.methods.method import Sample
from support import QUICK, Scenes, cli, counts
from test_files import store_turned


@pytest.fixture(scope="module")
def head(tiny, tmp_path_factory):
    path = tmp_path_factory.mktemp("head") / "head.onnx"
    assert (
        "Encoding: 8/8" in cli("fit", "--dataset", "demo", "--model", tiny, "--output", path).stderr
    )
    return path


def test_a_head_finds_unseen_shadows_and_its_run_scores_without_a_model(head, compute):
    results = sameval.run("demo", compute, select=["threshold", "head"], head=head, output="run")
    threshold, learned = results[0].rows[:2]
    assert learned.ber < min(threshold.ber, 10)
    assert not Path("run/masks").exists()
    assert counts(sameval.score("run")) == counts(results)
    assert counts(sameval.score(data="demo", head=head, compute=compute))[0] == counts(results)[1]
    assert "Oracle" not in cli("score", "run").stdout

    photos = find_datasets("demo")[0].parts[""].photos.folder
    cli("detect", "--head", head, "--model", compute.model, "--input", photos, "--output", "found")
    assert counts(sameval.score(data="demo", predictions="found/masks"))[0] == counts(results)[1]
    assert Image.open("found/overlays/synthetic-0.png").size == (320, 240)


def test_fitting_is_seeded_and_bounded(compute, monkeypatch):
    sizes, train = [], fitting.train
    monkeypatch.setattr(fitting, "MOST_PIXELS", 500)
    monkeypatch.setattr(fitting, "train", lambda *a: sizes.append(len(a[0])) or train(*a))
    first, again, other = (
        sameval.fit(
            Data("demo", limit=2), "head.onnx", compute, colour_only=True, seed=seed, overwrite=True
        ).read_bytes()
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert sizes == [500] * 3


def test_seen_images_and_other_encoders_are_refused(head, compute, other_tiny):
    with pytest.raises(SamevalError, match=r"(?s)fitted on these.*synthetic-100"):
        sameval.run(Data("demo", split="train"), compute, head=head)
    with pytest.raises(SamevalError, match="fitted on these"):
        sameval.score(data=Data("demo", split="train"), head=head, compute=compute)
    with pytest.raises(SamevalError, match="another encoder"):
        sameval.run("demo", replace(compute, model=other_tiny), head=head)


def test_newer_and_damaged_heads_are_refused(head):
    onnx.checker.check_model(head, full_check=True)
    newer = onnx.load(head)
    facts = json.loads(newer.metadata_props[0].value)
    newer.metadata_props[0].value = json.dumps(facts | {"format_version": 3})
    data = head.read_bytes()
    for content, message in [
        (newer.SerializeToString(), "Upgrade"),
        (data[:999], "damaged"),
        (data[:50_000] + b"oops" + data[50_004:], "damaged"),
    ]:
        Path("bad.onnx").write_bytes(content)
        with pytest.raises(SamevalError, match=message):
            Head.open(Path("bad.onnx"))
    with pytest.raises(SamevalError, match="not a head"):
        sameval.fit("demo", "bad.onnx")


@pytest.mark.parametrize("size", [(1, 1), (16, 400), (1501, 1003)])
def test_odd_sizes(head, model, random, size):
    photo, outputs = random.integers(256, size=(*size, 3), dtype=np.uint8), model.head_outputs()
    assert Head.open(head).predict(Sample(model, photo, on_host=outputs)).soft.shape == size


def test_a_head_is_replaced_only_when_asked(head, compute):
    before = head.read_bytes()
    with pytest.raises(SamevalError, match="--overwrite"):
        sameval.fit("demo", head, compute)
    assert head.read_bytes() == before


def test_maps_of_training_photos_are_refused_even_when_copied(head, compute):
    train = Data("demo", split="train", limit=2)
    photo = find_datasets(train)[0].photo_path("synthetic-100")
    sameval.detect(photo, "found", head, compute)
    shutil.copytree("found/masks", "copy")
    with pytest.raises(SamevalError, match=r"(?s)fitted on.*synthetic-100"):
        sameval.score(data=replace(train, limit=1), predictions="copy")


@pytest.mark.parametrize("soft", [False, True])
def test_detected_maps_score_as_the_head_does_whatever_the_exif_tag(head, compute, tmp_path, soft):
    scenes = Scenes(tmp_path / "set")
    store_turned(scenes.root / "photos/a.png", scenes.photos["a"], 3)
    store_turned(scenes.root / "truth/a.png", scenes.truths["a"] * np.uint8(255), 3)
    sameval.detect(scenes.root / "photos", "found", head, compute, soft=soft)
    (own,) = sameval.run(scenes.data(), compute, head=head, measure="mae")
    (found,) = sameval.score(data=scenes.data(), predictions="found/masks", measure="mae")
    assert counts([found]) == counts([own])
    assert (found.rows[0].measures == own.rows[0].measures) == soft
    assert found.about.by_head


def test_a_head_on_some_images_leaves_a_finished_run_whole(head, compute, scenes):
    finished = sameval.run(scenes.data(), compute, QUICK, output="run")
    sameval.run(scenes.data(limit=1), compute, head=head, output="run")
    (again,) = sameval.score("run")
    assert counts([again]) == counts(finished)
    assert "head is left out" in again.notes[0]
    assert sameval.score("run", Data(limit=1))[0].selections == ["f-measure", "iou", "head"]
    assert sameval.report("run", "report").exists()


def test_an_image_is_encoded_once_whatever_is_selected(head, compute, scenes, graph_calls):
    sameval.run(scenes.data(), compute, QUICK, select=["iou", "box", "click"], head=head)
    assert graph_calls["encoder"] == 3


def test_a_head_on_sam_2(tiny2):
    compute = sameval.Compute(tiny2, device="cpu")
    head = sameval.fit(Data("demo", limit=4), "head.onnx", compute)
    assert sameval.run(Data("demo", limit=2), compute, head=head)[0].rows[0].ber < 10


def halves(left, right):
    return np.concatenate([left, right], axis=1)


@pytest.mark.parametrize("apart_by", ["colour", "embedding"])
def test_like_regions_outvote_a_mistake_and_others_have_no_say(apart_by):
    grey, token = np.full((128, 128, 3), 200, np.uint8), np.ones((32, 32, 2), np.float32)
    if apart_by == "colour":
        features = describe(halves(grey // 4, grey), [])
    else:
        features = describe(halves(grey, grey), [halves(token, -token)])
    logits = halves(np.full((128, 128), 2, np.float32), np.full((128, 128), -9, np.float32))
    logits[40:72, 40:72] = -30
    found = among_alike(logits, features) > 0
    assert found[46:66, 46:66].all()
    assert found[:32, :124].all()
    assert not found[:, 132:].any()


def test_one_opinion_everywhere_is_kept(random):
    for _ in range(5):
        photo = random.integers(256, size=(*random.integers(1, 300, 2), 3), dtype=np.uint8)
        features, logit = describe(photo, []), random.normal(scale=5)
        found = among_alike(np.full(features.colour.shape[:2], logit, np.float32), features)
        assert np.ptp(found) < 1e-3
        assert np.sign(found.mean()) == np.sign(logit)


def test_fitting_encodes_each_photo_once_for_all_its_exposures(compute, graph_calls):
    head = sameval.fit(Data("demo", limit=2), "head.onnx", compute)
    assert graph_calls["encoder"] == 2
    assert Head.open(head).origin.among_alike

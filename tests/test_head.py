import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import sameval
from sameval import Data, SamevalError
from sameval.data.datasets import find_datasets
from sameval.methods.head import fitting
from sameval.methods.head.detector import Head
from support import FIXTURES, cli, counts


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
            Data("demo", limit=2), "head.onnx", compute, colour_only=True, seed=seed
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
    newer.metadata_props[0].value = json.dumps(facts | {"format_version": 2})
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
    photo = random.integers(256, size=(*size, 3), dtype=np.uint8)
    assert Head.open(head).detect(model, photo).shape == size


def test_a_head_of_format_1_finds_the_same_shadows(model):
    """Never regenerate this fixture: it pins the features that stored heads were fitted on."""
    stored = FIXTURES / "format-1"
    found = Head.open(stored / "head.onnx").detect(
        model, np.array(Image.open(stored / "photos/a.png"))
    )
    assert (found != np.array(Image.open(stored / "head-a.png"))).sum() <= 2

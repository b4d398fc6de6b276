"""What was stored in format 1. Never regenerate these fixtures: they stand for users' files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import sameval
from sameval import Data, SamevalError
from sameval.methods.head.detector import Head
from sameval.methods.method import Sample
from sameval_exporter import DownloadError
from sameval_exporter import folder as exporter
from sameval_models.catalog import CATALOG, Published, cached_model
from support import FIXTURES, QUICK, cli, contents, counts, periodic_weights, printed_counts, unpack

STORED = FIXTURES / "format-1"
DATA = Data(images=STORED / "photos", ground_truth=STORED / "truth")


@pytest.fixture
def old(tmp_path):
    """An export of `periodic_weights`, and what was made with it and from the maps beside it."""
    unpack("format-1/more.tar.xz", tmp_path / "old")
    return tmp_path / "old"


def test_a_run():
    options = ["--images", STORED / "photos", "--ground-truth", STORED / "truth", "--json"]
    rows = json.loads(cli("score", STORED / "run", *options).stdout)["results"]
    for row, wanted in zip(
        rows, json.loads((STORED / "score.json").read_text())["results"], strict=True
    ):
        assert row.items() > wanted.items()
    assert rows[0]["tp"] > 0


@pytest.mark.parametrize(("name", "encoder"), [("head", "model"), ("sam2-head", "model2")])
def test_a_head(name, encoder, request):
    head = Head.open(STORED / f"{name}.onnx")
    photo, model = np.array(Image.open(STORED / "photos/a.png")), request.getfixturevalue(encoder)
    (found,) = head.predict(Sample(model, photo, on_host=head.encoder_outputs())).masks
    assert (found.to_pixels() != np.array(Image.open(STORED / f"{name}-a.png"))).sum() <= 2


def test_a_model_gives_the_same_counts_and_its_run_goes_on(old, graph_calls):
    wanted, compute = (
        printed_counts((old / "run.txt").read_text()),
        sameval.Compute(old / "model", device="cpu"),
    )
    shutil.copytree(old / "runs", "runs")
    (folder,) = Path("runs").iterdir()
    (folder / "masks/b.json").unlink()
    assert counts(sameval.run(DATA, compute, QUICK, output=folder)) == wanted
    assert graph_calls["encoder"] == 1
    assert counts(sameval.score(folder)) == wanted
    sameval.run(DATA, compute, QUICK, output="again")
    then, now = (
        json.loads((f / "masks/a.json").read_text())["masks"] for f in (folder, Path("again"))
    )
    for key in ("predicted_iou", "stability_score", "area"):
        assert sorted(m[key] for m in now) == pytest.approx(sorted(m[key] for m in then), abs=1e-5)
    (fresh,) = sameval.run("demo", compute, QUICK) and Path("runs").glob("demo-*")
    assert fresh.name.partition("-")[2] == folder.name.split("-", 2)[2]  # Found again by its name.


def test_prompts_need_a_new_export_which_takes_the_old_ones_place(old):
    predictor = sameval.Predictor(sameval.load_model(old / "model", device="cpu"))
    with pytest.raises(SamevalError, match="sameval export"):
        predictor.set_image(STORED / "photos/a.png")
    save_file(periodic_weights(), "periodic.safetensors")
    assert sameval.export(
        checkpoint="periodic.safetensors", output=old / "model"
    ).manifest.is_current()
    assert not (old / "model/encoder.onnx").exists()


def test_a_cached_model_serves_without_a_network(old, monkeypatch):
    def offline(_):
        raise DownloadError("no network")

    identity = json.loads((old / "model/manifest.json").read_text())["sha256"]
    monkeypatch.setitem(CATALOG, "old", Published("none", "0", identity, 0, (16, 2)))
    monkeypatch.setattr(exporter, "download", offline)
    shutil.copytree(old / "model", cached_model("old"))
    assert sameval.load_model("old", device="cpu").exported.manifest.format_version == 1


def test_kept_predictions(old):
    (result,) = sameval.score(old / "kept", DATA)
    assert counts([result]) == printed_counts((old / "kept.txt").read_text())
    assert (result.rows[0].run, result.rows[0].settings["cut_off"]) == ("Mine", 125)


def test_an_output_folder(old, graph_calls):
    before, compute = contents(old / "generated"), sameval.Compute(old / "model", device="cpu")
    with pytest.raises(SamevalError, match="point_grids"):
        grids = sameval.Settings(
            **vars(QUICK) | {"points_per_side": None, "point_grids": [[(0, 0)]]}
        )
        sameval.generate(STORED / "photos", old / "generated", compute, grids)
    sameval.generate(STORED / "photos", old / "generated", compute, QUICK)
    assert (graph_calls["encoder"], contents(old / "generated")) == (0, before)


def test_a_report_is_replaced_whole(old):
    sameval.report(old / "kept", old / "report", DATA)
    sameval.report(old / "kept", "new", DATA)
    assert contents(old / "report").keys() == contents(Path("new")).keys()

"""Each layout of each graph, against SAM written the plain way."""

import shutil

import numpy as np
import onnx
import pytest

import plain
import sameval
from sameval import SamevalError
from sameval.inference import providers
from sameval.inference.session import Session
from sameval_models.exported import GRAPH_FILES
from support import QUICK, TINY_HIERA, cli, contents, tiny_weights


@pytest.fixture(scope="module", params=["sam1", "sam2"])
def both(request, model, model2):
    """A model, its plain twin, a photo, and the plain embedding with any fine features."""
    photo = np.random.default_rng(0).integers(256, size=(700, 1024, 3), dtype=np.uint8)
    if request.param == "sam1":
        sam = plain.Sam(tiny_weights())
        return model, sam, photo, sam.encode(photo), None
    sam = plain.Sam2(tiny_weights(architecture=TINY_HIERA))
    planes = model2.embed(photo).frame.encoder_input(photo)
    return model2, sam, photo, *sam.encode(planes)


@pytest.mark.parametrize("layout", ["cpu", "cuda", "webgpu"])
def test_the_grids_graphs_compute_sam(both, layout):
    model, sam, photo, embedding, fine = both
    points = np.float32([[10, 600], [800.5, 31]])
    values = {"image": model.embed(photo).frame.encoder_input(photo), "points": points}
    values |= {"extent": np.array([45, 63]), "chosen": np.array([1, 0])}
    for graph in ("encoder", "context", "decoder", "upscaler"):
        values |= Session(model.exported.path(graph, layout, "fp32"), model.device).run(values)
    np.testing.assert_allclose(values["embedding"], embedding, atol=1e-4, rtol=1e-4)
    logits, iou = sam.decode(embedding, [points[1], (0, 0)], [1, -1], fine=fine)
    np.testing.assert_allclose(values["iou"][1], iou[1:], atol=1e-4)
    np.testing.assert_allclose(values["logits"][:3], logits[1:, :180, :252], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("labels", "with_mask"), [([1, -1], False), ([2, 3, 0, 1, 1, -1], True), ([], True)]
)
def test_the_prompts_graphs_compute_sam(both, random, labels, with_mask):
    model, sam, photo, embedding, fine = both
    points = random.uniform(0, 1000, (len(labels), 2)).astype("f")
    mask = random.normal(0, 5, (256, 256)).astype("f") if with_mask else None
    found = model.predict(model.embed(photo), points, np.array(labels), mask)
    wanted = sam.decode(embedding, points, labels, mask, fine)
    np.testing.assert_allclose(found[0], wanted[0], atol=1e-3, rtol=1e-4)
    np.testing.assert_allclose(found[1], wanted[1], atol=1e-4)


def test_the_graphs_pass_the_checker(both):
    for file in GRAPH_FILES:
        onnx.checker.check_model(both[0].exported.folder / file.name, full_check=True)


@pytest.fixture(scope="module")
def with_int8(checkpoint, tmp_path_factory):
    folders = [tmp_path_factory.mktemp("int8") for _ in range(2)]
    return [sameval.export(checkpoint=checkpoint, output=f, precision="int8") for f in folders]


def test_int8_is_withheld_from_sam_2(tiny2):
    checkpoint = tiny2.with_name("tiny2.safetensors")
    with pytest.raises(SamevalError, match="not offered for SAM 2"):
        sameval.export(checkpoint=checkpoint, output=tiny2, precision="int8")
    assert sameval.load_model(tiny2, device="cpu").family.name == "sam2"


@pytest.mark.parametrize("saturates", [False, True])
def test_int8_is_close_to_fp32_on_any_cpu(with_int8, model, scenes, monkeypatch, saturates):
    if saturates:
        monkeypatch.setattr(providers, "_signed_bytes_saturate", lambda: True)
    narrow = sameval.load_model(with_int8[0].folder, precision="int8")
    a, b = (
        m.embed(scenes.photos["a"], ["embedding"]).tensors["embedding"] for m in (model, narrow)
    )
    assert 1e-4 < np.linalg.norm(a - b) / np.linalg.norm(a) < 0.03


def test_int8_is_exported_only_when_asked_for_and_always_alike(
    with_int8, tiny, checkpoint, tmp_path
):
    assert contents(with_int8[0].folder) == contents(with_int8[1].folder)
    with pytest.raises(SamevalError, match="export --precision int8"):
        sameval.load_model(tiny, precision="int8")
    copy = shutil.copytree(with_int8[0].folder, tmp_path / "copy")
    (copy / "decoder.onnx").unlink()
    assert (
        "encoder.cpu.int8.onnx" in sameval.export(checkpoint=checkpoint, output=copy).manifest.files
    )


def test_runs_say_that_they_are_int8(with_int8, scenes):
    compute = sameval.Compute(with_int8[0].folder, precision="int8")
    sameval.run(scenes.data(limit=1), compute, QUICK, name="mine", output="run")
    assert "mine, int8" in cli("score", "run").stdout

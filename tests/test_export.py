import json
import shutil
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from sameval.inference.runtime import Session

import plain
import sameval
from sameval import SamevalError
from sameval_exporter import folder as exporter
from sameval_models.catalog import CATALOG
from support import QUICK, cli, contents, tiny_weights


def test_the_graphs_compute_sam(model, random):
    image = random.integers(256, size=(700, 1024, 3), dtype=np.uint8)
    sam, points = plain.Sam(tiny_weights()), np.float32([[10, 600], [800.5, 31]])
    embedding = model.encode(image, ["embedding"])["embedding"]
    for_cuda = Session(model.exported.folder / "encoder.onnx", model.device).run({"image": image})
    plain_embedding = sam.encode(image)
    np.testing.assert_allclose(embedding, plain_embedding, atol=1e-4)
    np.testing.assert_allclose(for_cuda["embedding"], plain_embedding, atol=1e-4)

    values = model.context.run({"embedding": embedding, "extent": np.array([45, 64])})
    values |= model.decoder.run(values | {"points": points})
    logits = model.upscaler.run(values | {"chosen": np.array([1])})["logits"]
    wanted, iou = sam.decode(embedding, points[1])
    np.testing.assert_allclose(values["iou"][1], iou, atol=1e-4)
    np.testing.assert_allclose(logits, wanted[:, :180], atol=1e-3)


def test_the_graphs_pass_the_checker(tiny):
    graphs = list(tiny.glob("*.onnx"))
    assert len(graphs) == 7
    for graph in graphs:
        onnx.checker.check_model(graph, full_check=True)


def test_fp16_graphs_give_nearly_the_same_masks(tiny, model, scenes):
    half = sameval.load_model(tiny, device="cpu", precision="fp16")
    full, narrow = (
        sameval.MaskGenerator(m, QUICK).generate(scenes.photos["a"]) for m in (model, half)
    )
    assert len(full) == len(narrow) == 12
    for mask in full:
        assert max((mask.pixels() == other.pixels()).mean() for other in narrow) > 0.98


def test_a_second_export_changes_nothing_and_a_copy_works(checkpoint, tiny, tmp_path, scenes):
    before = {path: path.stat().st_mtime_ns for path in tiny.iterdir()}
    assert cli("export", "--checkpoint", checkpoint, "--output", tiny).stdout == f"{tiny}\n"
    assert before == {path: path.stat().st_mtime_ns for path in tiny.iterdir()}
    copy = sameval.load_model(shutil.copytree(tiny, tmp_path / "modèle"))
    assert len(sameval.MaskGenerator(copy, QUICK).generate(scenes.photos["a"])) == 12


def test_models_lists_what_is_exported(checkpoint):
    sameval.export(checkpoint=checkpoint)
    listing = cli("models").stdout
    assert all(name in listing for name in [*CATALOG, "tiny.safetensors"])


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_a_damaged_file_is_named_and_mended(checkpoint, tiny, tmp_path, damage):
    weights = shutil.copytree(tiny, tmp_path / "copy") / "weights.bin"
    data = weights.read_bytes()
    weights.write_bytes(data[:-9] if damage == "cut" else b"x" + data[1:])
    if damage == "delete":
        weights.unlink()
    with pytest.raises(SamevalError, match=r"weights\.bin.*sameval export"):
        sameval.load_model(weights.parent)
    sameval.export(checkpoint=checkpoint, output=weights.parent)
    assert contents(weights.parent) == contents(tiny)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [({"format_version": 2}, "Upgrade"), ({"format_version": 1}, "damaged"), ([], "damaged")],
)
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, manifest, message):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(SamevalError, match=message):
        sameval.load_model(tmp_path)


def test_other_files_and_models_are_never_replaced(checkpoint, other_tiny, tmp_path):
    (tmp_path / "weights.bin").write_text("mine")
    for output, message in [(tmp_path, "other files"), (other_tiny, "another model")]:
        with pytest.raises(SamevalError, match=message):
            sameval.export(checkpoint=checkpoint, output=output)
    assert (tmp_path / "weights.bin").read_text() == "mine"


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_and_wrapped_checkpoints_export(tmp_path, dtype):
    narrow = {name: value.astype(dtype) for name, value in tiny_weights().items()}
    save_file({f"module.{name}": value for name, value in narrow.items()}, "narrow")
    save_file({name: value.astype("f") for name, value in narrow.items()}, "wide")
    first, second = (sameval.export(checkpoint=name).manifest for name in ("narrow", "wide"))
    assert first.files == second.files


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("image_encoder.blocks.0.attn.lora_a.weight", np.zeros(3), "lora_a.*no part of SAM"),
        ("mask_decoder.iou_token.weight", np.zeros(3), "iou_token.*should have shape"),
        ("mask_decoder.iou_token.weight", np.full((1, 256), np.nan), "NaN"),
    ],
)
def test_a_checkpoint_that_is_not_plain_sam_is_refused(name, value, message):
    save_file(tiny_weights() | {name: value}, "odd.safetensors")
    with pytest.raises(SamevalError, match=message):
        sameval.export(checkpoint="odd.safetensors")


def test_unreadable_checkpoints_are_named(tmp_path, checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name, message in [("x.safetensors", "not a readable"), ("x.pth", "`pth` extra")]:
        (tmp_path / name).write_text("no")
        with pytest.raises(SamevalError, match=message):
            sameval.export(checkpoint=name)
    with pytest.raises(SamevalError, match="not vit_b"):
        sameval.export("vit_b", checkpoint=checkpoint)


def test_a_pth_file_gives_the_same_graphs(tiny):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.tensor(value) for name, value in tiny_weights().items()}, "tiny.pth")
    files = sameval.export(checkpoint="tiny.pth").manifest.files
    assert files == json.loads((tiny / "manifest.json").read_text())["files"]


def test_a_download_with_the_wrong_hash_is_refused(checkpoint, monkeypatch):
    hub = SimpleNamespace(hf_hub_download=lambda *_, **__: checkpoint)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    with pytest.raises(SamevalError, match="wrong hash"):
        exporter.download(CATALOG["vit_l"])

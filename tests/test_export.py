import json
import shutil
import sys
from types import SimpleNamespace

import pytest

import sameval
from sameval import SamevalError
from sameval_exporter import folder as exporter
from sameval_models.catalog import CATALOG
from support import QUICK, cli, contents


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
    [({"format_version": 3}, "Upgrade"), ({"format_version": 1}, "damaged"), ([], "damaged")],
)
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, manifest, message):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(SamevalError, match=message):
        sameval.load_model(tmp_path)


def test_other_files_and_models_are_never_replaced(checkpoint, other_tiny, tmp_path):
    (tmp_path / "weights.bin").write_text("mine")
    for output, message in [(tmp_path, "other files"), (other_tiny, "another way")]:
        with pytest.raises(SamevalError, match=message):
            sameval.export(checkpoint=checkpoint, output=output)
    assert (tmp_path / "weights.bin").read_text() == "mine"


@pytest.mark.parametrize("fault", ["lacks a graph", "empty manifest"])
def test_an_export_that_this_release_cannot_use_is_written_again(checkpoint, tiny, tmp_path, fault):
    copy = shutil.copytree(tiny, tmp_path / "copy")
    manifest = json.loads((copy / "manifest.json").read_text())
    del manifest["files"]["encoder.cpu.onnx"]
    (copy / "encoder.cpu.onnx").unlink()
    (copy / "manifest.json").write_text(json.dumps(manifest) if fault == "lacks a graph" else "")
    with pytest.raises(SamevalError, match=r"(?i)export.* again"):
        sameval.load_model(copy)
    sameval.export(checkpoint=checkpoint, output=copy)
    assert contents(copy) == contents(tiny)


def test_a_download_with_the_wrong_hash_is_refused(checkpoint, monkeypatch):
    hub = SimpleNamespace(hf_hub_download=lambda *_, **__: checkpoint)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    with pytest.raises(SamevalError, match="wrong hash"):
        exporter.download(CATALOG["vit_l"])

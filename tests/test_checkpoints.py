"""Checkpoints as training scripts save them. PyTorch wrote those in fixtures/torch.tar.xz."""

import os
import pickle
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import sameval
from sameval import SamevalError
from sameval_exporter import folder as exporter
from sameval_exporter.checkpoints.opening import Checkpoint
from sameval_models.catalog import CATALOG, Published
from support import TINY_HIERA, periodic_weights, tiny_weights, unpack


def read(path):
    architecture, weights = Checkpoint.open(Path(path)).checked()
    return {name: weights[name] for name in architecture.shapes()}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    unpack("torch.tar.xz", folder := tmp_path_factory.mktemp("torch"))
    return folder


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("plain.pth", "f"),
        ("lightning.ckpt", "f"),
        ("old.pth.tar", "e"),
        ("bf16.bin", ml_dtypes.bfloat16),
    ],
)
def test_what_torch_saves_is_read_without_it(saved, name, dtype):
    wanted = {key: value.astype(dtype).astype("f") for key, value in periodic_weights().items()}
    np.testing.assert_equal(read(saved / name), wanted)
    assert "torch" not in sys.modules


def test_a_decoder_is_laid_over_the_named_model(saved, checkpoint, monkeypatch):
    monkeypatch.setitem(CATALOG, "small", Published("none", "0", "1", 0, (16, 2)))
    monkeypatch.setattr(exporter, "download", lambda _: checkpoint)
    with pytest.raises(SamevalError, match=r"no image encoder.*--model"):
        sameval.export(checkpoint=saved / "decoder.pt")
    decoder = {k: v for k, v in periodic_weights().items() if k.startswith("mask_decoder")}
    save_file(tiny_weights() | decoder, "whole.anything")
    laid = sameval.export("small", checkpoint=saved / "decoder.pt").manifest
    assert laid.files == sameval.export(checkpoint="whole.anything").manifest.files
    assert laid.sha256 != "1"


def test_a_pickle_runs_nothing():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    with zipfile.ZipFile("trap.pth", "w") as archive:
        archive.writestr("trap/data.pkl", pickle.dumps({"model": Trap()}))
    Path("bare.pth").write_bytes(pickle.dumps(Trap()))
    for name in ("trap.pth", "bare.pth"):
        with pytest.raises(SamevalError, match=name):
            sameval.export(checkpoint=name)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_and_wrapped_safetensors(dtype):
    narrow = {name: value.astype(dtype) for name, value in tiny_weights().items()}
    save_file({f"module.net.sam.{name}": value for name, value in narrow.items()}, "narrow")
    np.testing.assert_equal(read("narrow"), {k: v.astype("f") for k, v in narrow.items()})


def test_sam_2_under_metas_names():
    def metas(name):
        name = name.replace("mlp.lin1", "mlp.layers.0").replace("mlp.lin2", "mlp.layers.1")
        return f"sam_{name}" if name.startswith(("mask_decoder", "prompt_encoder")) else name

    weights = tiny_weights(architecture=TINY_HIERA)
    video = {"memory_attention.norm.weight": np.ones(3), "no_obj_ptr": np.ones(3)}
    save_file({metas(name): value for name, value in weights.items()} | video, "sam2")
    np.testing.assert_equal(read("sam2"), weights)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("image_encoder.blocks.0.attn.lora_a.weight", np.zeros(3), "lora_a.*no part of SAM"),
        ("adapter.weight", np.zeros(3), "adapter.*no part of SAM"),
        ("mask_decoder.hf_token.weight", np.zeros(3), "(?s)supports SAM.*HQ-SAM.*hf_token"),
        ("ema.mask_decoder.iou_token.weight", np.zeros(3), "several models"),
        ("mask_decoder.iou_token.weight", np.zeros(3), "iou_token.*should have shape"),
        ("mask_decoder.iou_token.weight", np.full((1, 256), np.nan), "NaN"),
    ],
)
def test_a_checkpoint_that_is_not_plain_sam_is_refused(name, value, message):
    save_file(tiny_weights() | {name: value}, "odd.safetensors")
    with pytest.raises(SamevalError, match=message):
        sameval.export(checkpoint="odd.safetensors")


def test_another_encoder_is_refused_with_what_is_supported():
    rest = {k: v for k, v in tiny_weights().items() if not k.startswith("image_encoder")}
    save_file(rest | {"image_encoder.layers.0.blocks.0.conv1.c.weight": np.ones(3)}, "mobile")
    with pytest.raises(SamevalError, match=r"supports SAM.*MobileSAM"):
        sameval.export(checkpoint="mobile")


def test_unreadable_checkpoints_are_named(checkpoint, saved):
    for content in (
        b"no",
        checkpoint.read_bytes()[:999],
        (saved / "old.pth.tar").read_bytes()[:-99],
    ):
        Path("bad.pth").write_bytes(content)
        with pytest.raises(SamevalError, match=r"bad\.pth is not a readable"):
            sameval.export(checkpoint="bad.pth")
    with pytest.raises(SamevalError, match="not vit_b"):
        sameval.export("vit_b", checkpoint=checkpoint)

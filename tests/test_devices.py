"""GPUs. WebGPU's tests need an adapter, which may be a software one; `.ci/run` sets that up."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sameval
from sameval import MaskGenerator, SamevalError
from sameval.inference.model import Model
from sameval.inference.providers import CPU, CUDA, PROVIDERS, WEBGPU
from sameval.inference.session import Device, Session
from sameval.work import selfcheck
from sameval.work.loading import check_loads
from support import QUICK, QUICK_OPTIONS, cli, counts, printed_counts


def needs(provider):
    try:
        check_loads(Device(provider))
    except SamevalError:
        if os.environ.get("SAMEVAL_TEST_WEBGPU") and provider is WEBGPU:
            raise
        pytest.skip(f"needs {provider.title}")
    return provider.name


@pytest.fixture(params=[WEBGPU, CUDA], ids=["webgpu", "cuda"])
def gpu(request):
    return needs(request.param)


def assert_same_masks(first, second):
    assert len(first) == len(second) > 0
    for a, b in zip(first, second, strict=True):
        assert (a != b).sum() <= 2


@pytest.mark.parametrize("family", ["tiny", "tiny2"])
def test_a_gpu_gives_the_masks_of_the_cpu(request, gpu, scenes, family):
    found = []
    for device in ("cpu", gpu):
        model = sameval.load_model(request.getfixturevalue(family), device=device)
        masks = [mask.pixels() for mask in MaskGenerator(model, QUICK).generate(scenes.photos["a"])]
        predictor = sameval.Predictor(model)
        predictor.set_image(scenes.photos["b"])
        prompted, _, logits = predictor.predict([[5, 6]], [1])
        found.append(
            [*masks, *prompted, *predictor.predict(box=[1, 2, 30, 20], mask_input=logits[0])[0]]
        )
    assert_same_masks(*found)


def test_generate_and_workers_on_a_gpu(gpu, tiny, compute, scenes):
    wanted = counts(sameval.run(scenes.data(), compute, QUICK, output="cpu"))
    options = ["--model", tiny, *QUICK_OPTIONS, "--device", gpu]
    cli("generate", "--input", scenes.root / "photos", "--output", "masks", *options)
    done = cli("run", *scenes.options, *options, "--workers", 2, "--output", "run", "--json")
    for found in (
        counts(sameval.score(data=scenes.data(), masks="masks")),
        printed_counts(done.stdout),
    ):
        np.testing.assert_allclose(found, wanted, atol=2)
    places = json.loads(Path("run/run.json").read_text())["environments"]
    assert {place["device"].partition(":")[0] for place in places} == {gpu}


def test_doctor_verifies(gpu, tiny):
    said = cli("doctor", "--verify", "--device", gpu, "--model", tiny).stdout
    assert all(word in said for word in ("encoder", "upscaler", "measure", "passed", "onnxruntime"))


def test_a_software_adapter_is_not_chosen_unasked(tiny):
    needs(WEBGPU)
    if "lvp_icd" not in os.environ.get("VK_ICD_FILENAMES", ""):
        pytest.skip("needs a software adapter")
    assert str(sameval.load_model(tiny).device) != "webgpu"


@pytest.fixture
def faulty(monkeypatch, tmp_path):
    """A stand-in GPU that is really the CPU. The outputs named in the set come out a tenth off."""
    stand_in = replace(CPU, name="cuda", title="CUDA")
    wrong, start, run = set(), Session.__init__, Session.run

    def on_the_cpu(session, graph, device, **options):
        session.is_faulty = device.provider is stand_in
        start(session, graph, replace(device, provider=CPU), **options)

    def planted(session, *arguments, **named):
        found = run(session, *arguments, **named)
        for name in wrong & found.keys() if session.is_faulty else []:
            found[name] = selfcheck.to_host(found[name]) * np.float32(1.1)
        return found

    monkeypatch.setenv("SAMEVAL_HOME", str(tmp_path))
    monkeypatch.setitem(PROVIDERS, "cuda", stand_in)
    monkeypatch.setattr(Session, "__init__", on_the_cpu)
    monkeypatch.setattr(Session, "run", planted)
    return wrong


@pytest.mark.parametrize(
    ("output", "graph"),
    [
        ("embedding", "encoder"),
        ("factors", "decoder"),
        ("logits", "upscaler"),
        ("outer_rows", "bounds"),
        ("above", "measure"),
        ("masked", "mask_embedder"),
    ],
)
def test_a_wrong_kernel_is_caught_and_named(faulty, tiny, caplog, output, graph):
    faulty.add(output)
    with pytest.raises(SamevalError, match=f"the {graph} graph wrong"):
        sameval.load_model(tiny, device="cuda")
    assert str(sameval.load_model(tiny).device) == "cpu"
    assert f"is not used. cuda gets the {graph} graph wrong" in caplog.text


def test_a_pass_is_remembered_for_that_model_precision_and_driver(
    faulty, tiny, other_tiny, monkeypatch
):
    checked, check = [], selfcheck.check
    monkeypatch.setattr(selfcheck, "check", lambda model: checked.append(model) or check(model))
    for folder, precision in [(tiny, "fp32"), (tiny, "fp32"), (tiny, "fp16"), (other_tiny, "fp32")]:
        assert isinstance(sameval.load_model(folder, device="cuda", precision=precision), Model)
    assert len(checked) == 3
    key = selfcheck._key(checked[0])
    updated = replace(checked[0].device.provider, describe=lambda _: "a new driver")
    assert selfcheck._key(Model(checked[0].exported, Device(updated))) != key


def test_cuda_that_cannot_load_is_an_error(tiny, scenes):
    done = cli("run", *scenes.options, "--model", tiny, "--device", "cuda:99", fails=True)
    assert "CUDA cannot load" in done.stderr
    assert not done.stdout


def test_auto_says_why_a_card_is_not_used(tiny, monkeypatch, caplog):
    def attach(*_):
        raise OSError("libcublasLt.so.13 is missing")

    monkeypatch.setitem(PROVIDERS, "cuda", replace(CUDA, attach=attach, has_hardware=lambda: True))
    assert str(sameval.load_model(tiny).device) != "cuda:0"
    assert all(text in caplog.text for text in ("libcublasLt", 'pip install ".[cuda]"'))


@pytest.mark.skipif(
    not os.environ.get("SAMEVAL_TEST_CUDA_STUB"), reason="needs NVIDIA's stub driver"
)
def test_workers_load_cudas_libraries_and_their_parent_does_not(tiny, scenes):
    """With the `cuda` extra and a stub for a driver, a worker gets as far as that driver."""
    script = f"""
import sameval
from pathlib import Path
if __name__ == "__main__":
    try:
        compute = sameval.Compute({str(tiny)!r}, device="cuda", workers=2)
        sameval.generate({str(scenes.root / "photos")!r}, "out", compute)
    except sameval.SamevalError as error:
        print(error)
    assert "libcuda.so" not in Path("/proc/self/maps").read_text()
"""
    Path("script.py").write_text(script)
    environment = os.environ | {"LD_LIBRARY_PATH": os.environ["SAMEVAL_TEST_CUDA_STUB"]}
    said = subprocess.check_output([sys.executable, "script.py"], env=environment, text=True)
    assert "stub" in said
    assert "libcublas" not in said

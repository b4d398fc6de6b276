"""Real weights, real data and Meta's own outputs. These skip without ../shared."""

import functools
import json
import os
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from pycocotools import mask as coco

import sameval
from sameval.core.geometry import Frame
from sameval.data.photos import read_photo
from sameval.inference.providers import CPU, CUDA
from sameval.inference.session import Session
from support import cli, counts, printed_counts

TINY = "sam2.1_hiera_tiny"
CASES = {"sam": "vit_b-*", "sam2": f"{TINY}-*"}
MODELS = ["vit_b", TINY]
if os.environ.get("SAMEVAL_ALL_CASES"):
    CASES = {"sam": "vit_*", "sam2": "sam2*"}
    MODELS += ["vit_l", "vit_h", "sam2.1_hiera_large"]

load = functools.lru_cache(1)(functools.partial(sameval.load_model, device="cpu"))


@pytest.mark.parametrize("family", CASES)
def test_the_masks_are_metas(shared, case, family):
    count_exact = runpy.run_path(str(shared / "tools/agreement"))["count_exact"]
    exact = total = 0
    for path in sorted(shared.glob(f"reference/cases/{CASES[family]}.json")):
        wanted = case(path.stem)
        generator = sameval.MaskGenerator(load(wanted["model"]), **wanted["settings"])
        generator.model.batching = (CUDA if path.stem.endswith("tall") else CPU).batching
        made = [
            m.to_dict("coco_rle") for m in generator.generate(shared / "data" / wanted["image"])
        ]
        assert len(made) == len(wanted["masks"])
        exact, total = exact + count_exact(wanted["masks"], made), total + len(made)
    print(f"{exact} of {total} masks are exact")
    assert exact >= 0.99 * total > 0


@pytest.mark.parametrize("name", ["vit_b", TINY])
def test_the_predictor_is_metas(shared, name):
    reference = json.loads((shared / f"reference/prompts/{name}.json").read_text())
    predictor, previous = sameval.Predictor(load(name)), None
    predictor.set_image(shared / "data" / reference["image"])
    for call in reference["calls"]:
        given = {k: previous if v == "previous" else v for k, v in call["arguments"].items()}
        masks, scores, logits = predictor.predict(**given)
        previous = logits[[scores.argmax()]]
        for mask, score, wanted in zip(masks, scores, call["masks"], strict=True):
            assert (mask != coco.decode(wanted["segmentation"])).sum() <= max(
                2, wanted["area"] / 1000
            )
            assert score == pytest.approx(wanted["predicted_iou"], abs=1e-3)


def test_boxes_and_clicks_are_those_of_zhao_et_al(shared):
    wanted = json.loads((shared / f"reference/prompts/{TINY}-ucf.json").read_text())["counts"]
    data, compute = (
        sameval.Data("ucf", shared / "data", limit=6),
        sameval.Compute(TINY, device="cpu"),
    )
    (result,) = sameval.run(data, compute, select=["box", "click"], protocol="standard")
    expected = [[wanted[name]["box"], wanted[name]["click"]] for name in result.image_names]
    np.testing.assert_allclose(result.counts[:, 0], expected, atol=5)


def peaks(path, inputs):
    """Run an fp16 graph in fp32: the largest value that would be narrow, squares of norms too."""
    graph = onnx.load(path, load_external_data=False)
    narrow, nodes, names = set(), [], []
    weights = {constant.name for constant in graph.graph.initializer}
    for node in graph.graph.node:
        nodes.append(node)
        cast = node.op_type == "Cast"
        if node.attribute[0].i == TensorProto.FLOAT16 if cast else node.input[0] in narrow:
            narrow.add(node.output[0])
            if cast:
                node.attribute[0].i = TensorProto.FLOAT
            if node.input[0] not in weights and node.op_type not in ("Reshape", "Gather", "Pad"):
                x, name = node.output[0], f"peak_{len(names)}"
                if node.op_type == "LayerNormalization":
                    nodes.append(helper.make_node("Mul", [node.input[0]] * 2, [x := f"{name}_2"]))
                nodes.append(helper.make_node("Abs", [x], [f"{name}_abs"]))
                nodes.append(helper.make_node("ReduceMax", [f"{name}_abs"], [name], keepdims=0))
                names.append(name)
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in names]
    watched = helper.make_graph(nodes, "peaks", graph.graph.input, outputs, graph.graph.initializer)
    graph.graph.CopyFrom(watched)
    onnx.save(graph, path.with_name("peaks.onnx"))  # Beside the weights that it refers to.
    options = onnxruntime.SessionOptions()
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # Frees as it goes.
    session = onnxruntime.InferenceSession(
        path.with_name("peaks.onnx"), options, ["CPUExecutionProvider"]
    )
    return max(
        session.run(names, {value.name: inputs[value.name] for value in session.get_inputs()})
    )


@pytest.mark.parametrize("name", MODELS)
def test_nothing_meant_for_fp16_overflows(shared, case, name):
    model, photo = load(name), read_photo(shared / "data" / case("vit_h-grid8")["image"])
    values = {"image": Frame(photo.shape[:2], model.family.stretches).encoder_input(photo)}
    values |= model.session("encoder").run(values) | {"extent": np.array([43, 64])}
    values |= {"points": np.float32([[440, 399], [30, 30], [900, 99]]), "chosen": np.arange(3)}
    for graph in ("context", "decoder"):
        values |= Session(model.exported.path(graph, "cuda", "fp16"), model.device).run(values)
    for graph in ("encoder", "upscaler"):
        peak = peaks(model.exported.folder / f"{graph}.fp16.onnx", values)
        print(f"{name} {graph}: {peak:.0f}")
        assert 1 < peak < 65504 / 4


def test_the_ucf_counts(shared):
    masks = shared / "reference/vit_h/ucf"
    done = cli("score", "--dataset", "ucf", "--root", shared / "data", "--masks", masks, "--json")
    assert printed_counts(done.stdout) == [
        (1859206, 1385523, 1230205, 14560399),
        (2018520, 2078165, 1070891, 13867757),
        (1864651, 1242883, 1300987, 14626812),
        (2043567, 2053118, 1122071, 13816577),
    ]


def test_the_official_layouts_are_found(shared):
    results = sameval.score(
        data=sameval.Data(["sbu", "ucf", "istd"], shared / "data"), select="threshold"
    )
    assert [(r.rows[0].images, r.whole) for r in results] == [(638, True), (110, True), (1, False)]
    assert results[1].rows[0].ber == pytest.approx(19.6, abs=0.05)


REFUSED = {
    "maps-square": "--resize",
    "maps-two-scales": "one scale",
    "maps-false-colour": "false-colour",
    "truth-inverted": "bright part",
    "photos-pages": "pages",
}


def test_every_set_of_inputs_gives_its_right_result(shared):
    def score(folder, **options):
        listed = next(folder.glob("list.txt"), None)
        data = sameval.Data(
            images=folder / "photos", ground_truth=folder / "truth", list_file=listed
        )
        results = sameval.score(
            data=data, predictions=folder / "maps", select="threshold", **options
        )
        return counts(results)

    clean = [(1920, 1536, 1536, 4224), (3456, 0, 0, 5760)] * 2
    for folder in (shared / "inputs").iterdir():
        if folder.name in REFUSED:
            with pytest.raises(sameval.SamevalError, match=REFUSED[folder.name]):
                score(folder)
        else:
            assert score(folder) == clean, folder.name
    assert score(shared / "inputs/maps-square", resize="stretch") == clean

"""Real weights, real data and Meta's own outputs. These skip without ../shared."""

import functools
import os
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image

import sameval
from sameval.data.photos import read_photo
from sameval.inference.model import ON_CPU, ON_CUDA, resized_size
from support import cli, printed_counts

QUICK_CASES = ["grid8-wide", "grid8-tall", "grid8-large", "small-regions", "no-filters", "crops"]
CASES = [f"vit_b-{name}" for name in [*QUICK_CASES, "default-sbu", "default-ucf"]]
MODELS = ["vit_b"]
if os.environ.get("SAMEVAL_ALL_CASES"):
    CASES += ["vit_l-grid8", "vit_h-grid8"]
    MODELS += ["vit_l", "vit_h"]

load = functools.lru_cache(1)(sameval.load_model)


def test_the_masks_are_metas(shared, case):
    count_exact = runpy.run_path(str(shared / "tools/agreement"))["count_exact"]
    exact = total = 0
    for name in CASES:
        wanted = case(name)
        generator = sameval.MaskGenerator(load(wanted["model"]), **wanted["settings"])
        generator.model.batching = ON_CUDA if name.endswith("tall") else ON_CPU
        made = [
            m.to_dict("coco_rle") for m in generator.generate(shared / "data" / wanted["image"])
        ]
        assert len(made) == len(wanted["masks"])
        exact, total = exact + count_exact(wanted["masks"], made), total + len(made)
    print(f"{exact} of {total} masks are exact")
    assert exact >= 0.99 * total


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
    values = {
        "image": np.array(Image.fromarray(photo).resize(resized_size(*photo.shape[:2])[::-1]))
    }
    values |= model.encode(photo, ["embedding"]) | {"extent": np.array([43, 64])}
    values |= model.context.run(values) | {"points": np.float32([[440, 399], [30, 30], [900, 99]])}
    values |= model.decoder.run(values) | {"chosen": np.arange(3)}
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

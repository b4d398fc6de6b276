"""The least time an image could take: the graphs' FLOPs over this machine's matrix rate."""

import json
import math
import time
from collections import Counter
from unittest import mock

import numpy as np
import onnxruntime as ort

import sameval
from sameval.inference.runtime import Session
from sameval_models.graph import Graph


def _flops(node):
    inputs, (output, *_) = (
        [next(iter(entry.values())) for entry in node[side]]
        for side in ("input_type_shape", "output_type_shape")
    )
    if node["op_name"] == "MultiHeadAttention":
        (windows, tokens, query), value = inputs[0], inputs[2][2]
        return 2 * windows * tokens**2 * (query + value)
    transposed = len(output) > 1 and len(inputs[0]) > 1 and inputs[0][-2] != output[-2]
    return 2 * math.prod(output) * inputs[0][-2 if transposed else -1]


def profile(model_name, device, precision, photo, scratch):
    """For each graph, the FLOPs of its matrix products and the seconds in each operator."""
    options, count = ort.SessionOptions, iter(range(100))

    def profiled():
        made = options()
        made.enable_profiling, made.profile_file_prefix = True, str(scratch / str(next(count)))
        return made

    with mock.patch.object(ort, "SessionOptions", profiled):
        model = sameval.load_model(model_name, device=device, precision=precision)
    sameval.MaskGenerator(model).generate(photo)
    found = {}
    for name in ("encoder", "context", "decoder", "upscaler"):
        events = json.loads((scratch / getattr(model, name)._session.end_profiling()).read_text())
        flops, seconds = 0, Counter()
        for event in events:
            if event.get("cat") == "Node" and "input_type_shape" in event["args"]:
                node = event["args"]
                if node["op_name"] != "Scan":  # Its body's nodes have their own events.
                    seconds[node["op_name"]] += event["dur"] / 1e6
                if node["op_name"] in ("MatMul", "FusedMatMul", "Gemm", "MultiHeadAttention"):
                    flops += _flops(node)
        found[name] = flops, seconds
    return model.device, found


def matrix_rate(device, precision, side=3072):
    """FLOPs a second in a large product, at best of ten."""
    g = Graph("rate", half=precision == "fp16")
    matrix = np.random.default_rng(0).normal(size=(side, side)).astype(np.float32) / side
    g.output("y", g.widen(g.narrow(g.input("x", [side, side])) @ g.narrow(matrix)), [side, side])
    session, x, seconds = Session(g.serialize(), device, alone=True), device.put(matrix), []
    for _ in range(10):
        start = time.perf_counter()
        session.run({"x": x}, keep=["y"])
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)


def print_floor(model, device, precision, photo, scratch):
    device, graphs = profile(model, device, precision, photo, scratch)
    rate = matrix_rate(device, precision)
    for name, (flops, seconds) in graphs.items():
        top = ", ".join(f"{op} {s / seconds.total():.0%}" for op, s in seconds.most_common(5))
        print(f"{name}: {flops / 1e9:.0f} GFLOP; time in {top}")
    total = sum(flops for flops, _ in graphs.values())
    print(f"Floor: {total / 1e9:.0f} GFLOP at {rate / 1e9:.0f} GFLOP/s = {total / rate:.2f} s")

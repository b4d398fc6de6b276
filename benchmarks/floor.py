"""Where an image's time goes on the CPU, and the least that its matrix products could take.

usage: floor.py MODEL PRECISION PHOTO
"""

import itertools
import json
import math
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime as ort

import sameval
from sameval.inference.session import Session
from sameval_models.graph import Graph

GRAPHS = ("encoder", "decoder", "upscaler")
PRODUCTS = ("MatMul", "FusedMatMul", "Gemm", "MatMulIntegerToFloat", "MultiHeadAttention")


def _flops(node):
    inputs, (output, *_) = (
        [next(iter(entry.values())) for entry in node[side]]
        for side in ("input_type_shape", "output_type_shape")
    )
    if node["op_name"] == "MultiHeadAttention":
        (windows, queries, width), (_, keys, value) = inputs[0], inputs[2]
        return 2 * windows * queries * keys * (width + value)
    transposed = len(output) > 1 and len(inputs[0]) > 1 and inputs[0][-2] != output[-2]
    return 2 * math.prod(output) * inputs[0][-2 if transposed else -1]


def profile(model, photo, scratch):
    """For each graph, the FLOPs of its matrix products and the seconds in each operator."""
    options, count = ort.SessionOptions, itertools.count()

    def profiled():
        made = options()
        made.enable_profiling, made.profile_file_prefix = True, str(scratch / str(next(count)))
        return made

    with mock.patch.object(ort, "SessionOptions", profiled):
        sessions = {name: model.session(name)._session for name in GRAPHS}
    sameval.MaskGenerator(model, points_per_side=8).generate(photo)
    for name, session in sessions.items():
        flops, seconds = 0, Counter()
        for event in json.loads((scratch / session.end_profiling()).read_text()):
            if event.get("cat") == "Node" and "input_type_shape" in event["args"]:
                node = event["args"]
                is_product = node["op_name"] in PRODUCTS
                if node["op_name"] != "Scan":  # Its body's nodes have their own events.
                    seconds["products" if is_product else node["op_name"]] += event["dur"] / 1e6
                flops += _flops(node) if is_product else 0
        yield name, flops * (1 if name == "encoder" else 16), seconds  # To a grid of 32.


def matrix_rate(device, side=3072):
    """FLOPs a second in a large fp32 product, at best of ten."""
    g = Graph("rate")
    matrix = np.random.default_rng(0).normal(size=(side, side)).astype(np.float32) / side
    g.output("y", g.input("x", [side, side]) @ matrix, [side, side])
    session, seconds = Session(g.serialize(), device, threaded=True), []
    for _ in range(10):
        start = time.perf_counter()
        session.run({"x": matrix}, keep=["y"])
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds)


def main(name, precision, photo):
    model = sameval.load_model(name, device="cpu", precision=precision)
    rate = matrix_rate(model.device)
    with tempfile.TemporaryDirectory() as scratch:
        for graph, flops, seconds in profile(model, photo, Path(scratch)):
            top = ", ".join(f"{op} {s / seconds.total():.0%}" for op, s in seconds.most_common(5))
            print(f"{graph}: {flops / 1e9:.0f} GFLOP, {flops / rate:.2f} s in fp32 at best; {top}")
    print(f"This machine does {rate / 1e9:.0f} GFLOP/s in fp32")


if __name__ == "__main__":
    main(*sys.argv[1:])

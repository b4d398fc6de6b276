"""The whole acceptance of a GPU, in one command.

It checks the device against the CPU and against Meta's outputs, says where nodes run, times each
stage, reads the GPU's memory, holds fp16 against fp32 on UCF, and times Meta's code beside it.
"""

import argparse
import json
import multiprocessing
import runpy
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import onnxruntime as ort

import sameval
from agreement import compare_runs
from compare import compare
from sameval.commands.doctor import verify
from sameval.core.batch import Stopwatch
from sameval.core.machine import gpus
from sameval.data.datasets import find_datasets
from sameval.data.photos import read_photo
from sameval.inference.providers import PROVIDERS
from sameval.methods.automatic.reductions import bounds_graph, measure_graph

GRAPHS = ["encoder", "context", "decoder", "upscaler", bounds_graph, measure_graph]


def used_gigabytes():
    return sum(int(used.split()[0]) for used in gpus("memory.used")) * 2**20 / 1e9


def load_recording_placement(args, precision):
    plain = ort.SessionOptions

    def recording():
        options = plain()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        return options

    with mock.patch.object(ort, "SessionOptions", recording):
        model = sameval.load_model(args.model, device=args.device, precision=precision)
        for graph in GRAPHS:
            parts = model.session(graph)._session.get_provider_graph_assignment_info()
            nodes = [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]
            on_host = Counter(op for place, op in nodes if place.startswith("CPU"))
            name = getattr(graph, "__name__", graph)
            print(f"{name}: {on_host.total()} of {len(nodes)} nodes on the host", dict(on_host))
    return model


def print_cases(model, args):
    tool, totals = runpy.run_path(str(args.shared / "tools/agreement")), Counter()
    for path in sorted(args.shared.glob(f"reference/cases/{args.model}-{args.cases}.json")):
        case = json.loads(path.read_text())
        generator = sameval.MaskGenerator(model, **case["settings"])
        made = [
            m.to_dict("coco_rle") for m in generator.generate(args.shared / "data" / case["image"])
        ]
        totals["masks"] += max(len(case["masks"]), len(made))
        totals["exact"] += tool["count_exact"](case["masks"], made)
        totals["at IoU 0.9"] += sum(iou >= 0.9 for *_, iou in tool["pairs"](case["masks"], made))
    print("Meta's cases:", dict(totals))


def print_times(model, photos, args):
    generator = sameval.MaskGenerator(model, points_per_side=args.points_per_side)
    photos, timed = [read_photo(path) for path in photos], Stopwatch()
    with ThreadPoolExecutor(model.batching.images) as lanes:
        list(lanes.map(generator.generate, photos[: args.warmup]))
        for photo in photos:
            with timed("one at a time"):
                generator.generate(photo, timed)
        with timed(f"{model.batching.images} in flight, as `run` has them"):
            list(lanes.map(generator.generate, photos))
    times = (f"{stage} {1000 * s / len(photos):.0f}" for stage, s in timed.seconds.items())
    print(f"Mean ms an image, of {len(photos)}:", "; ".join(times))


def check_one_precision(args, precision, photos):
    """In a process of its own, so that the memory in use is its alone."""
    print(f"\n## {args.model} on {args.device} in {precision}")
    before = used_gigabytes()
    model = load_recording_placement(args, precision)
    print_times(model, photos, args)
    if gpus():  # Its arena never shrinks, so this is the peak.
        print(f"GPU memory: {used_gigabytes() - before:.1f} GB")
    print_cases(model, args)


def print_self_check(args, precision):
    findings = verify(sameval.Compute(args.model, device=args.device, precision=precision))
    print(*findings.values(), sep="\n")


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "shared", type=Path, help="holds data/, reference/cases and tools/agreement"
    )
    parser.add_argument("--model", default="vit_h")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--peer-python", help="an interpreter with Meta's package")
    parser.add_argument("--photos", type=int, default=16, help="of SBU, to time")
    parser.add_argument("--warmup", type=int, default=4)
    parser.add_argument("--points-per-side", type=int, default=32, help="when timing")
    parser.add_argument("--cases", default="*", help="a pattern for the cases' names")
    parser.add_argument("--runs", type=Path, default="runs", help="where the runs on UCF go")
    args, start = parser.parse_args(), time.perf_counter()

    (sbu,) = find_datasets(sameval.Data("sbu", args.shared / "data"))
    photos = [sbu.photo_path(name) for name in sbu.names[:: len(sbu.names) // args.photos]]
    photos, precisions = photos[: args.photos], PROVIDERS[args.device.split(":")[0]].precisions
    for precision in precisions:
        in_a_process(print_self_check, args, precision)
        in_a_process(check_one_precision, args, precision, photos)
    if "fp16" in precisions:
        folders = [args.runs / f"ucf-{args.model}", args.runs / f"ucf-{args.model}-fp16"]
        for precision, folder in zip(precisions, folders, strict=True):
            compute = sameval.Compute(
                args.model, device=args.device, precision=precision, workers=2
            )
            sameval.run(sameval.Data("ucf", args.shared / "data"), compute, output=folder)
        print(compare_runs(*folders))
    if args.peer_python:
        entries = [f"sameval:{p}" for p in precisions] + ["meta:default", "meta:bf16"]
        compare(args.model, args.device, photos[::3], args.peer_python, entries)
    print(f"Done in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()

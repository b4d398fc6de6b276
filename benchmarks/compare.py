"""Time sameval beside Meta's generator and the transformers pipeline, on Linux.

Each peer runs in fp32 and, where the device has it, in bf16. A trial finds its best batch size, and
compiles each part for which `torch.compile` is faster. The peers need their own environment.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import sameval
from agreement import share_matched
from sameval.core.machine import gpus, processor
from sameval_exporter.checkpoints.opening import Checkpoint
from sameval_exporter.folder import download
from sameval_models.catalog import CATALOG


def default_entries(model, device):
    """Each as CONTENDER:PRECISION. The first peer is the reference for masks."""
    has_bf16 = device != "cpu" or "bf16" in Path("/proc/cpuinfo").read_text()
    is_sam2 = model.startswith("sam2")
    on_cpu = [] if is_sam2 else ["sameval:int8"]
    narrow = {"cpu": on_cpu, "webgpu": []}.get(device, ["sameval:fp16"])
    peers = ["meta"] if is_sam2 else ["meta", "transformers"]
    precisions = ["fp32", "bf16"] if has_bf16 else ["fp32"]
    return ["sameval:fp32", *narrow, *(f"{p}:{x}" for p in peers for x in precisions)]


def save_with_metas_names(model, path):
    architecture, weights = Checkpoint.open(download(CATALOG[model])).checked()
    save_file({name: np.ascontiguousarray(weights[name]) for name in architecture.shapes()}, path)


def compare(model, device, photos, peer_python, entries=None, compile=True, prompts=False):
    entries, results = entries or default_entries(model, device), {}
    sameval.export(model, precision="int8" if "sameval:int8" in entries else "fp32")
    with tempfile.TemporaryDirectory() as folder:
        weights, file = Path(folder, "weights"), Path(folder, "task")
        save_with_metas_names(model, weights)
        for entry in entries:
            contender, precision = entry.split(":")
            is_ours = contender == "sameval"
            task = vars(CATALOG[model]) | {
                "contender": contender,
                "precision": precision,
                "as_it_comes": precision == "default",
                "compile": compile,
                "prompts": prompts and precision == "fp32",
                "model": model,
                "device": device if is_ours or device != "webgpu" else "cpu",
                "weights": str(weights),
                "photos": [str(photo) for photo in photos],
            }
            file.write_text(json.dumps(task))
            script = Path(__file__).with_name("contenders.py")
            subprocess.run([sys.executable if is_ours else peer_python, script, file], check=True)
            results[entry] = json.loads(file.read_text())
            print(entry, results[entry]["setting"], results[entry]["seconds"], file=sys.stderr)
    print(f"{model} on {device}; {processor()}", *gpus("name,driver_version"))
    print_tables(results)


def print_tables(results):
    means = {entry: statistics.mean(result["seconds"]) for entry, result in results.items()}
    ours = [entry for entry in results if entry.startswith("sameval")]
    reference = next((entry for entry in results if entry not in ours), ours[0])
    columns = ["Generator", "Set-up", "Image, s", *(f"Against {entry}" for entry in ours)]
    columns += ["Peak host GB", f"Same as {reference}", "At IoU 0.9"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for entry, result in results.items():
        cells = [entry, result["setting"], f"{means[entry]:.3g}"]
        cells += [f"{means[entry] / means[own]:.1f}x" for own in ours]
        cells += [f"{result['gigabytes']:.1f}"]
        for level in (0.999, 0.9):
            cells.append(
                f"{share_matched(results[reference]['masks'], result['masks'], level):.0%}"
            )
        print(f"| {' | '.join(cells)} |")
    for entry, result in results.items():
        if times := result.get("prompts"):
            print(entry, ", ".join(f"{name} {1000 * s:.0f} ms" for name, s in times.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--peer-python", required=True, help="the peers' interpreter")
    parser.add_argument("--model", choices=CATALOG, default="vit_b")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--only",
        type=lambda text: text.split(","),
        help="such as sameval:fp32,meta:bf16; meta:default is Meta's code as it comes",
    )
    parser.add_argument("--no-compile", action="store_true", help="skip the trial of torch.compile")
    parser.add_argument("--prompts", action="store_true", help="also time set_image and a click")
    args = parser.parse_args()
    options = args.only, not args.no_compile, args.prompts
    compare(args.model, args.device, args.photos, args.peer_python, *options)


if __name__ == "__main__":
    main()

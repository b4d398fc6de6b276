"""Runs one mask generator on some photos, in its own process and environment.

usage: contenders.py NAME MODEL DEVICE PRECISION WEIGHTS RESULT PHOTO...
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco


def encode(masks):
    rles = [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]
    return [{**rle, "counts": rle["counts"].decode()} for rle in rles]


def best_batch(decode, device):
    """The batch size at which `decode(points)` is quickest for each point."""
    import torch

    def seconds(size):
        calls, points = max(2, 16 // size), torch.rand(size, 1, 2, device=device) * 1024
        float(decode(points).sum())
        start = time.perf_counter()
        for _ in range(calls):
            float(decode(points).sum())  # Waits for a GPU.
        return (time.perf_counter() - start) / (calls * size)

    with torch.inference_mode():
        return min([1, 2, 4, 8, 16] if device == "cpu" else [64, 128, 256, 512], key=seconds)


def autocast(device, precision):
    import torch

    return torch.autocast(device.split(":")[0], torch.float16, enabled=precision == "fp16")


# Each contender loads its model, and returns a function that tunes it. That returns its setting,
# the function that is timed, and one that turns the result into RLEs.


def sameval(model, device, precision, weights):
    import sameval

    generator = sameval.MaskGenerator(sameval.load_model(model, device=device, precision=precision))
    return lambda: ("defaults", generator.generate, lambda masks: [m.rle.to_coco() for m in masks])


def meta(model, device, precision, weights, batch=None):
    import segment_anything
    import torch
    from safetensors.torch import load_file

    sam = segment_anything.sam_model_registry[model]()
    stored, names = load_file(weights["file"]), weights["names"]
    sam.load_state_dict({name: stored.pop(names[name]) for name in sam.state_dict()}, assign=True)
    sam.to(device)

    def decode(points):
        labels = torch.ones(len(points), 1, device=device)
        prompts = sam.prompt_encoder((points, labels), None, None)
        embedding = torch.randn(1, 256, 64, 64, device=device)
        with autocast(device, precision):
            return sam.mask_decoder(embedding, sam.prompt_encoder.get_dense_pe(), *prompts, True)[1]

    def tune():
        size = batch or best_batch(decode, device)
        generator = segment_anything.SamAutomaticMaskGenerator(sam, points_per_batch=size)

        def generate(photo):
            with autocast(device, precision):
                return generator.generate(photo)

        return f"batch {size}", generate, lambda masks: encode(m["segmentation"] for m in masks)

    return tune


def meta_as_it_comes(model, device, precision, weights):
    return meta(model, device, "fp32", weights, batch=64)


def transformers(model, device, precision, weights):
    import torch
    import transformers

    pipeline = transformers.pipeline(
        "mask-generation", weights["repository"], revision=weights["revision"], device=device
    )

    def decode(points):
        embedding = torch.randn(1, 256, 64, 64, device=device)
        with autocast(device, precision):
            return pipeline.model(image_embeddings=embedding, input_points=points[None]).iou_scores

    def tune():
        size = best_batch(decode, device)

        def generate(photo):
            with autocast(device, precision):
                return pipeline(Image.fromarray(photo), points_per_batch=size)["masks"]

        return f"batch {size}", generate, lambda masks: encode(np.asarray(m) for m in masks)

    return tune


def main(name, model, device, precision, weights, result, *paths):
    start = time.perf_counter()
    tune = globals()[name](model, device, precision, json.loads(Path(weights).read_text()))
    load = time.perf_counter() - start
    setting, generate, to_rles = tune()
    photos = [np.array(Image.open(path).convert("RGB")) for path in paths]
    if device != "cpu":
        generate(photos[0])  # A GPU's first image pays for choosing kernels.
    seconds, masks = [], []
    for photo in photos:
        start = time.perf_counter()
        found = generate(photo)
        seconds.append(time.perf_counter() - start)
        masks.append(to_rles(found))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    facts = {"setting": setting, "load": load, "seconds": seconds, "gigabytes": gigabytes}
    Path(result).write_text(json.dumps(facts | {"masks": masks}))


if __name__ == "__main__":
    main(*sys.argv[1:])

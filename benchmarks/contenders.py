"""Runs one mask generator on some photos, in its own process and environment.

usage: contenders.py TASK      TASK is a JSON file from compare.py. The result replaces it.
"""

import json
import re
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image
from pycocotools import mask as coco


def encode(masks):
    rles = [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]
    return [{**rle, "counts": rle["counts"].decode()} for rle in rles]


def seconds(call, device="cpu"):
    def wait():
        if device != "cpu" and "torch" in sys.modules:
            sys.modules["torch"].cuda.synchronize()

    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def tune(task, encoder, decoder, decode):
    """Put a PyTorch model in the task's precision, and find its best batch size and whether
    `torch.compile` helps each part. Returns that size, and the set-up in words."""
    import torch
    from torch.utils._pytree import tree_map_only

    device = task.device

    def in_precision(forward):
        def call(*arguments, **named):
            narrow = task.precision == "bf16"
            with torch.autocast(device.split(":")[0], torch.bfloat16, enabled=narrow):
                return tree_map_only(torch.Tensor, torch.Tensor.float, forward(*arguments, **named))

        return call

    def for_each_point(size):
        points = torch.rand(size, 1, 2, device=device) * 1024
        decode(points)
        return min(seconds(lambda: decode(points), device) for _ in range(3)) / size

    def for_an_image():
        return seconds(lambda: encoder(torch.randn(1, 3, 1024, 1024, device=device)), device)

    if task.as_it_comes:
        return 64, "as it comes"
    plain = {part: part.forward for part in (encoder, decoder)}
    for part, forward in plain.items():
        part.forward = in_precision(forward)
    with torch.no_grad():
        size = min([1, 2, 4, 8, 16] if device == "cpu" else [64, 256, 512], key=for_each_point)
        compiled = []
        trials = [
            ("encoder", encoder, for_an_image),
            ("decoder", decoder, lambda: for_each_point(size)),
        ]
        for name, part, trial in trials if task.compile else []:
            eager, before = part.forward, min(trial() for _ in range(1 if device == "cpu" else 3))
            part.forward = in_precision(torch.compile(plain[part], dynamic=False))
            trial()
            if trial() < before:
                compiled.append(name)
            else:
                part.forward = eager
    return size, ", ".join([f"batch {size}", *(f"compiled {name}" for name in compiled)])


# Each contender returns its set-up in words, the function that is timed, one that turns its result
# into RLEs, and its predictor if it has one.


def sameval(task):
    import sameval

    model = sameval.load_model(task.model, device=task.device, precision=task.precision)
    for graph in ("encoder", "context", "decoder", "upscaler"):
        model.session(graph)
    generate = sameval.MaskGenerator(model).generate
    return (
        "defaults",
        generate,
        lambda found: [m.rle.to_coco() for m in found],
        sameval.Predictor(model),
    )


def meta(task):
    from safetensors.torch import load_file

    make = _meta_sam2 if task.model.startswith("sam2") else _meta_sam
    sam, decoder, decode, generator, predictor = make(task, load_file(task.weights))
    size, setting = tune(task, sam.image_encoder, decoder, decode)
    generate = generator(sam, points_per_batch=size).generate
    return setting, generate, lambda found: encode(m["segmentation"] for m in found), predictor(sam)


def _meta_sam(task, weights):
    import segment_anything as sa
    import torch

    sam = sa.sam_model_registry[task.model]()
    sam.load_state_dict(weights, assign=True)
    sam.to(task.device)
    embedding = torch.randn(1, 256, 64, 64, device=task.device)

    def decode(points):
        sparse, dense = sam.prompt_encoder((points, torch.ones_like(points[..., 0])), None, None)
        return sam.mask_decoder(
            image_embeddings=embedding,
            image_pe=sam.prompt_encoder.get_dense_pe(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=True,
        )

    return sam, sam.mask_decoder, decode, sa.SamAutomaticMaskGenerator, sa.SamPredictor


def _meta_sam2(task, weights):
    import torch
    from sam2.automatic_mask_generator import SAM2AutomaticMaskGenerator
    from sam2.build_sam import HF_MODEL_ID_TO_FILENAMES, build_sam2
    from sam2.sam2_image_predictor import SAM2ImagePredictor

    def renamed(name):
        name = name.replace(".mlp.lin1", ".mlp.layers.0").replace(".mlp.lin2", ".mlp.layers.1")
        return f"sam_{name}" if name.startswith(("mask_decoder", "prompt_encoder")) else name

    sam = build_sam2(HF_MODEL_ID_TO_FILENAMES[task.repository][0], device=task.device)
    outcome = sam.load_state_dict({renamed(k): v for k, v in weights.items()}, strict=False)
    assert not outcome.unexpected_keys  # Those that are missing are for videos.
    shapes = [(32, 256, 256), (64, 128, 128), (256, 64, 64)]
    *fine, embedding = (torch.randn(1, *shape, device=task.device) for shape in shapes)

    def decode(points):
        sparse, dense = sam.sam_prompt_encoder(
            (points, torch.ones_like(points[..., 0])), None, None
        )
        return sam.sam_mask_decoder(
            image_embeddings=embedding,
            image_pe=sam.sam_prompt_encoder.get_dense_pe(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=True,
            repeat_image=len(points) > 1,
            high_res_features=fine,
        )

    return sam, sam.sam_mask_decoder, decode, SAM2AutomaticMaskGenerator, SAM2ImagePredictor


def transformers(task):
    import torch
    import transformers

    pipeline = transformers.pipeline(
        "mask-generation", task.repository, revision=task.revision, device=task.device
    )
    model, embedding = pipeline.model, torch.randn(1, 256, 64, 64, device=task.device)

    def decode(points):
        return model(image_embeddings=embedding, input_points=points[None])

    size, setting = tune(task, model.vision_encoder, model.mask_decoder, decode)

    def generate(photo):
        return pipeline(Image.fromarray(photo), points_per_batch=size)["masks"]

    return setting, generate, lambda found: encode(np.asarray(m) for m in found), None


def time_prompts(predictor, photo, device):
    height, width = photo.shape[:2]
    points = np.random.default_rng(0).uniform(0, (width, height), (15, 1, 2))
    set_image = min(seconds(lambda: predictor.set_image(photo), device) for _ in range(2))
    clicks = [seconds(lambda p=p: predictor.predict(p, np.array([1])), device) for p in points]
    return {"set_image": set_image, "first_click": clicks[0], "click": statistics.median(clicks)}


def main(path):
    task = SimpleNamespace(**json.loads(path.read_text()))
    setting, generate, to_rles, predictor = globals()[task.contender](task)
    photos = [np.array(Image.open(photo).convert("RGB")) for photo in task.photos]
    if task.device != "cpu":
        generate(photos[0])  # A GPU's first image pays for choosing kernels.
    times, masks = [], []
    for photo in photos:
        times.append(seconds(lambda photo=photo: masks.append(generate(photo)), task.device))
    result = {"setting": setting, "seconds": times, "masks": [to_rles(found) for found in masks]}
    # Not from getrusage, which would count the parent's peak too.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    result["gigabytes"] = int(peak[1]) * 1024 / 1e9
    if task.prompts and predictor:
        if task.contender == "meta":  # A compiled decoder would be compiled again for one point.
            sys.modules["torch"].compiler.set_stance("eager_on_recompile")
        result["prompts"] = time_prompts(predictor, photos[0], task.device)
    path.write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

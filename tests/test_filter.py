"""The tiled, lazy filter against the full-size one, on planted logits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import plain
from sameval import MaskGenerator, Settings
from sameval.core.batch import Stopwatch
from sameval.core.geometry import Frame, resized_size
from sameval.core.rle import Rle
from sameval.inference.model import Embedding, Model, Proposals, passes_iou
from sameval.inference.providers import CPU, CUDA
from sameval.methods.automatic import candidates
from sameval.methods.automatic.cleanup import remove_small_regions
from sameval.methods.automatic.crops import crop_boxes, cut_by_crop, point_grid
from sameval.methods.automatic.generator import generate
from sameval.methods.automatic.nms import lazy_nms, nms
from sameval.methods.method import Sample

SIDE = 3


def blobs(seed, size):
    """Ellipses, some nearly the same, some soft, some noisy and some empty."""
    random, count = np.random.default_rng(seed), 3 * SIDE**2
    extent = np.array(resized_size(*size)) / 4
    shapes = random.uniform([0, 0, 0.05, 0.05], [1, 1, 0.7, 0.7], (6, 4))
    logits = []
    for shape in shapes[random.integers(6, size=count)] + random.normal(0, 0.01, (count, 4)):
        centre, radii = (part[:, None, None] for part in shape.reshape(2, 2) * extent)
        distance = np.hypot(*((np.indices((256, 256)) - centre) / radii))
        field = np.clip((1 - distance) * random.choice([-9, 8, 60, 300, 300]), -12, 12)
        noise = random.normal(0, random.choice([0.1, 0.1, 3]), field.shape)
        logits.append(field + noise - 40 * (random.random() < 0.1))
    return np.float32(logits), np.float32(random.uniform(0.8, 1, count).round(2) + 0.001)


class Planted(Model):
    """A model whose decoder answers from a table of logits and predicted IoUs."""

    def __init__(self, model, logits, ious, batching=CPU.batching):
        super().__init__(model.exported, model.device)
        self.logits, self.ious, self.batching = logits, ious, batching

    def embed(self, photo, on_host=()):
        return Embedding(Frame(photo.shape[:2], self.family.stretches), {})

    def grid_tables(self, embedding, extent):
        side = round((len(self.ious) / 3) ** 0.5)
        return {"extent": extent, "grid": point_grid(side) * embedding.frame.seen[::-1]}

    def propose(self, tables, points, least_iou):
        rows = np.linalg.norm(points[:, None] - tables["grid"], axis=2).argmin(axis=1)
        own = (3 * rows[:, None] + np.arange(3)).ravel()
        places = np.flatnonzero(passes_iou(self.ious[own], least_iou))
        height, width = 4 * np.array(tables["extent"])
        if len(places):
            yield Proposals(
                places, self.ious[own][places], self.logits[own, :height, :width], places
            )


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([(1, 1), (16, 400), (90, 70), (257, 257), (480, 640), (1100, 420)]),
    chosen=st.builds(
        Settings,
        st.just(SIDE),
        pred_iou_thresh=st.sampled_from([0.88, 0]),
        stability_score_thresh=st.sampled_from([0.95, 0.6, 0]),
        stability_score_offset=st.sampled_from([1, 0, 2.5]),
        box_nms_thresh=st.sampled_from([0.7, 0.2, 1]),
    ),
    batching=st.sampled_from(
        [CPU.batching, CUDA.batching, replace(CPU.batching, measured=1, pixels=1)]
    ),
    held=st.sampled_from([1024, 4]),
    stretched=st.booleans(),
)
def test_the_fast_filter_is_the_plain_one(
    model, model2, seed, size, chosen, batching, held, stretched
):
    logits, ious = blobs(seed, (9, 9) if stretched else size)
    generator = MaskGenerator(
        Planted(model2 if stretched else model, logits, ious, batching), chosen
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(candidates, "HELD_POINTS", held)
        found = generator.generate(np.zeros((*size, 3), np.uint8))
    wanted = plain.filter_masks(logits, ious, size, chosen, stretched)
    assert len(found) == len(wanted)
    for mask, (pixels, iou, stability) in zip(found, wanted, strict=True):
        assert (mask.pixels() != pixels).sum() <= 2
        assert mask.predicted_iou == iou
        assert mask.stability_score == pytest.approx(stability, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_sweep_gives_the_masks_of_each_setting_alone(model, seed):
    photo, planted = np.zeros((90, 70, 3), np.uint8), Planted(model, *blobs(seed, (90, 70)))
    sweep = Settings(SIDE).swept(
        {
            "pred_iou_thresh": [0.92, 0],
            "stability_score_thresh": [0.95, 0.6],
            "stability_score_offset": [0.3, 2.5],
            "min_mask_region_area": [0, 30],
        }
    )

    def records(masks):
        return str([mask.to_dict("coco_rle") for mask in masks])

    together = [records(masks) for masks in generate(Sample(planted, photo), sweep, Stopwatch())]
    assert together == [records(MaskGenerator(planted, one).generate(photo)) for one in sweep]
    assert len(set(together)) > 3


@given(arrays(int, (30, 2, 2), elements=st.integers(0, 9), fill=st.nothing()), st.floats(0, 1))
def test_nms_is_the_plain_one_whatever_the_bounds(corners, threshold):
    boxes = np.sort(corners, axis=1).reshape(-1, 4)
    wanted, slack = plain.nms(boxes.tolist(), threshold), np.array([1, 0, 0, -1])
    assert nms(boxes.tolist(), threshold) == wanted
    found = lazy_nms(boxes + slack, boxes - slack, threshold, lambda i: (boxes[i], i >= 0), 2)
    assert found == wanted


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.integers(1, 9))
def test_clean_up_is_the_plain_one(middle, least):
    mask = np.pad(middle, [(0, 20), (15, 1)])
    rle, wanted = Rle.from_pixels(mask), plain.clean(mask, least)
    found = (remove_small_regions(rle, least) or rle).to_pixels()
    assert wanted is None or (found == wanted).all()


def test_crops_run_column_by_column():
    crops = [box for _, box in crop_boxes((335, 500), 1, 512 / 1500)]
    assert crops[:3] == [(0, 0, 500, 335), (0, 0, 307, 225), (0, 111, 307, 335)]
    boxes = np.array([[0, 0, 100, 100], [0, 0, 290, 100]])
    assert cut_by_crop(boxes, crops[1], (335, 500)).tolist() == [False, True]

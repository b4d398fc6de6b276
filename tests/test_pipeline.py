"""Crops and clean-up, with a model whose masks are the regions of one colour."""

import numpy as np
import pytest

from sameval import MaskGenerator
from sameval.core.geometry import Frame
from sameval.inference.model import Embedding, Model, Proposals


class ByColour(Model):
    """A point's one good mask is every pixel of its colour, unless that is black."""

    def embed(self, photo, on_host=()):
        return Embedding(Frame(photo.shape[:2], stretched=True), {"photo": photo[..., 0]})

    def grid_tables(self, embedding, extent):
        return embedding.tensors

    def propose(self, tables, points, least_iou):
        height, width = tables["photo"].shape
        centres = (np.arange(256) + 0.5) / 256
        small = tables["photo"][(centres * height).astype(int)][:, (centres * width).astype(int)]
        colours = small[*(points[:, ::-1] // 4).astype(int).T]
        logits = np.where(small == colours[:, None, None], 50, -50).astype("f")
        if len(places := np.flatnonzero(colours)):
            yield Proposals(3 * places, np.full(len(places), 0.9, "f"), logits, places)


@pytest.fixture
def generate(model2):
    def generate(photo, **settings):
        generator = MaskGenerator(ByColour(model2.exported, model2.device), **settings)
        return generator.generate(np.dstack([photo] * 3))

    return generate


def test_crops(generate):
    photo = np.zeros((256, 256), np.uint8)
    photo[190:240, 190:240] = 1  # Whole in the last crop.
    photo[20:60, 10:246] = 2  # Cut by both crops of the top row.
    masks = generate(photo, points_per_side=8, crop_n_layers=1)
    assert [mask.crop for mask in masks] == [(85, 85, 256, 256), (0, 0, 256, 256)]
    for mask, colour in zip(masks, (1, 2), strict=True):
        assert (mask.pixels() == (photo == colour)).all()
        assert photo[int(mask.point[1]), int(mask.point[0])] == colour


def test_clean_up(generate):
    photo = np.zeros((256, 256), np.uint8)
    photo[20:120, 20:120], photo[140:240, 20:120] = 1, 2
    clean = photo.copy()
    photo[50:53, 50:53], photo[5:8, 250:253] = 0, 1
    masks = generate(photo, points_per_side=4, min_mask_region_area=10)
    for mask, colour in zip(masks, (2, 1), strict=True):  # The one that needed no change is first.
        assert (mask.pixels() == (clean == colour)).all()


def test_clean_up_removes_the_duplicates_that_it_makes(generate):
    photo = np.zeros((256, 256), np.uint8)
    photo[20:140, 20:140], photo[26:134, 26:134], photo[250:252, 250:252] = 1, 2, 1
    assert len(generate(photo, points_per_side=32)) == 2
    (mask,) = generate(photo, points_per_side=32, min_mask_region_area=10)
    assert (mask.pixels() == (photo == 2)).all()

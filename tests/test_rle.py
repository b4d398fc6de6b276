import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco

import plain
from sameval.core.rle import Rle
from sameval.scoring.protocols import Counts
from support import plain_counts

shapes = array_shapes(min_dims=2, max_dims=2, max_side=70)
masks = arrays(bool, shapes)


@given(masks)
def test_round_trips_agree_with_pycocotools(mask):
    rle = Rle.from_pixels(mask)
    assert rle.to_coco()["counts"].encode() == coco.encode(np.asfortranarray(mask))["counts"]
    assert (Rle.from_coco([rle.to_coco()])[0].to_pixels() == mask).all()
    assert (rle.area, rle.box) == (mask.sum(), plain.box(mask))


@given(st.lists(st.tuples(masks, st.booleans()), max_size=5))
def test_masks_parsed_together_stay_apart(cases):
    contents = [Rle.from_pixels(mask).to_coco() for mask, _ in cases]
    for content, (mask, uncompressed) in zip(contents, cases, strict=True):
        if uncompressed:
            counts = np.diff(Rle.from_pixels(mask).edges, prepend=0, append=mask.size)
            content["counts"] = counts.tolist()
    parsed = [rle.to_pixels().tolist() for rle in Rle.from_coco(contents)]
    assert parsed == [mask.tolist() for mask, _ in cases]


@given(masks, st.tuples(*[st.integers(0, 2)] * 4))
def test_a_window_encodes_as_the_whole_mask(window, margins):
    whole = np.pad(window, [margins[:2], margins[2:]])
    placed = Rle.from_pixels(window, whole.shape, x=margins[2], y=margins[0])
    assert placed.to_coco() == Rle.from_pixels(whole).to_coco()


@given(shapes.flatmap(lambda shape: arrays(bool, (2, *shape))))
def test_counts_agree_with_numpy(both):
    assert Counts.of(*map(Rle.from_pixels, both)) == plain_counts(*both)


def test_long_runs_survive():
    rle = Rle(
        (10_000, 12_000), np.array([5, 70_000_000, 70_000_001, 70_000_002, 70_000_009, 10**8])
    )
    assert (Rle.from_coco([rle.to_coco()])[0].edges == rle.edges).all()


@pytest.mark.parametrize(
    "counts",
    ["", "5", "o", "o" * 99 + "0", "é", "\x00", "O=", [13, -1], [2**63, 12], [6.0, 6], None],
)
def test_malformed_counts_are_refused(counts):
    with pytest.raises(ValueError):
        Rle.from_coco([{"size": [3, 4], "counts": c} for c in ("<", counts, "<")])


@given(st.text([chr(code) for code in range(46, 114)], max_size=6))
def test_any_text_is_refused_or_is_a_mask(text):
    rle = None
    with contextlib.suppress(ValueError):
        (rle,) = Rle.from_coco([{"size": [3, 4], "counts": text}])
    assert rle is None or rle.to_pixels().shape == (3, 4)

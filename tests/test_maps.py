"""What depends on a whole set of maps, and maps and photos that are not what they seem."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import sameval
from sameval import SamevalError
from sameval.data.grey import decode_map
from sameval.data.photos import read_photo
from support import Scenes, counts, grey, save


def soft(mask):
    return np.uint8(mask * 150 + np.arange(mask.shape[1]))


@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize(
    ("small", "large", "suffix"),
    [
        (lambda m: m.astype("B"), soft, ".png"),
        (lambda m: soft(m) / np.float32(255), lambda m: soft(m).astype("f"), ".tif"),
        (lambda m: soft(m).astype("H"), lambda m: soft(m).astype("H") * 257, ".png"),
    ],
)
def test_one_stray_scale_is_refused_whatever_is_chosen(scenes, small, large, suffix, limit):
    scenes.replace("guesses", small, suffix)
    save(scenes.root / f"guesses/c{suffix}", large(scenes.guesses["c"]))
    with pytest.raises(SamevalError, match=rf"beside .*c\{suffix}.*one scale"):
        scenes.score(limit=limit)


def test_a_limit_does_not_turn_a_dark_soft_map_into_a_mask(scenes):
    scenes.replace("guesses", soft)
    save(scenes.root / "guesses/a.png", scenes.guesses["a"].astype("B"))
    assert counts(scenes.score(limit=1))[0][:2] == (0, 0)


def test_maps_that_never_reach_the_cut_off_need_a_lower_one(scenes):
    scenes.replace("guesses", lambda m: soft(m) // 2)
    with pytest.raises(SamevalError, match="--cut-off"):
        scenes.score()
    assert counts(scenes.score(cut_off=50))[0] == scenes.expected()


def test_logits_are_refused(scenes):
    scenes.replace("guesses", lambda m: m * 9.0 - 4, ".npy")
    with pytest.raises(SamevalError, match="sigmoid"):
        scenes.score()


def test_an_image_wins_over_the_array_beside_it(scenes):
    np.save(scenes.root / "guesses/a.npy", np.ones((24, 40)))
    assert counts(scenes.score())[0] == scenes.expected()


@pytest.mark.parametrize(
    ("write", "resize"),
    [
        (lambda m: grey(m).repeat(2, 0).repeat(2, 1), None),
        (lambda m: grey(m).repeat(5, 0).repeat(3, 1), "stretch"),
        (lambda m: np.pad(grey(m), [(0, 16), (0, 0)]).repeat(2, 0).repeat(2, 1), "pad"),
    ],
)
def test_predictions_are_resized_with_a_note(scenes, write, resize):
    scenes.replace("guesses", write)
    (result,) = scenes.score(resize=resize)
    assert counts([result])[0] == scenes.expected()
    assert "resized" in result.notes[0]


def test_inverted_truth_is_refused_unless_it_is_of_something_else(scenes):
    scenes.replace("truth", lambda m: grey(~m))
    with pytest.raises(SamevalError, match=r"inverted.*--target"):
        scenes.score(limit=1)
    scenes.score(target="glass", output="kept")
    assert "Non-glass error" in repr(sameval.score("kept")[0])


def test_one_bright_shadow_is_no_inverted_set(tmp_path):
    scenes = Scenes(tmp_path / "set", "abcdef")
    save(scenes.root / "photos/a.png", 255 - scenes.photos["a"])
    assert counts(scenes.score(limit=1))[0] == scenes.expected("a")


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("gain", [1, 257])
def test_colour_in_16_bits_equals_its_8_bit_twin(scenes, tmp_path, suffix, gain):
    path, photo = tmp_path / f"deep.{suffix}", scenes.photos["a"]
    cv2.imwrite(path, photo[..., ::-1] * np.uint16(gain))
    assert (read_photo(path) == photo).all()
    for name, mask in scenes.guesses.items():
        (scenes.root / f"guesses/{name}.png").unlink()
        cv2.imwrite(
            scenes.root / f"guesses/{name}.{suffix}", np.dstack([grey(mask)] * 3) * np.uint16(gain)
        )
    assert counts(scenes.score())[0] == scenes.expected()


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 9, 7), {"photometric": "minisblack"}, "2 pages"),
        ((9, 7, 4), {"photometric": "rgb", "extrasamples": [0]}, "band"),
        ((9, 7, 6), {"photometric": "minisblack", "planarconfig": "contig"}, "band"),
        ((6, 9, 7), {"photometric": "minisblack", "planarconfig": "separate"}, "band"),
    ],
)
def test_stacks_and_rasters_are_refused(tmp_path, shape, options, message):
    tifffile.imwrite(tmp_path / "a.tif", np.ones(shape, np.uint8), **options)
    with pytest.raises(SamevalError, match=message):
        read_photo(tmp_path / "a.tif")


def test_twelve_bits_are_not_read_as_nearly_black(tmp_path, random):
    save(tmp_path / "a.png", random.integers(4096, size=(9, 7), dtype=np.uint16))
    with pytest.raises(SamevalError, match="white is unclear"):
        read_photo(tmp_path / "a.png")


def test_a_phones_second_frame_is_ignored(scenes, tmp_path):
    first, second = (Image.fromarray(scenes.photos[name]) for name in "ab")
    first.save("two.jpg", "MPO", save_all=True, append_images=[second])
    first.save("one.jpg")
    assert (read_photo(tmp_path / "two.jpg") == read_photo(tmp_path / "one.jpg")).all()


def test_nearly_grey_colour_is_pillows_grey_at_any_depth(tmp_path, random):
    """Half of UCF's masks are like this, in 16 bits."""
    pixels = (random.integers(250, size=(9, 7, 1)) + random.integers(4, size=(9, 7, 3))).astype("B")
    cv2.imwrite(tmp_path / "a.png", pixels[..., ::-1] * np.uint16(257))
    wanted = np.array(Image.fromarray(pixels).convert("L"))
    assert (decode_map(tmp_path / "a.png").values >> 8 == wanted).all()

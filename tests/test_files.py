"""Files as people save them give the clean file's counts, or a message that names the cause."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageOps

import sameval
from sameval import SamevalError
from sameval.data.photos import read_photo
from support import Scenes, counts, grey, save


def paletted(mask, colours):
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette(colours)
    return image


MASK_FORMS = {
    "8-bit": grey,
    "0 and 1": lambda m: m.astype(np.uint8),
    "1-bit": Image.fromarray,
    "palette": lambda m: paletted(m, [0, 0, 0, 255, 255, 255]),
    "palette, white first": lambda m: paletted(~m, [255, 255, 255, 0, 0, 0]),
    "RGB": lambda m: np.dstack([grey(m)] * 3),
    "0 and 100": lambda m: m * np.uint8(100),
    "3 and 253": lambda m: m * np.uint8(250) + np.uint8(3),
    "blue": lambda m: np.dstack([grey(m & False)] * 2 + [grey(m)]),
    "palette in dark red": lambda m: paletted(m, [0, 0, 0, 128, 0, 0]),
    "RGB of 0 and 1": lambda m: np.dstack([m.astype(np.uint8)] * 3),
}
DEEP_FORMS = {
    "16-bit": lambda m: m * np.uint16(65535),
    "16-bit of 0 and 255": lambda m: m * np.uint16(255),
    "16-bit of 0 and 1": lambda m: m.astype(np.uint16),
    "RGBA": lambda m: np.dstack([grey(m)] * 3 + [grey(m | True)]),
    "RGBA, clear ground": lambda m: np.dstack([grey(m)] * 4),
    "grey with alpha": lambda m: np.dstack([grey(m), grey(m | True)]),
}
FORMS = (
    MASK_FORMS
    | DEEP_FORMS
    | {
        "float": lambda m: m.astype(np.float32),
        "float, one pixel over 1": lambda m: np.float32(
            m + (m.cumsum().reshape(m.shape) == 1) * m * 1e-7
        ),
        "boolean": lambda m: m,
        "float64 with more axes": lambda m: m.astype(float)[None, None],
        "int64": lambda m: m.astype(np.int64),
    }
)
SAVED = [
    *((form, suffix) for form in MASK_FORMS for suffix in (".png", ".bmp", ".TIF", ".PNG")),
    *((form, suffix) for form in DEEP_FORMS for suffix in (".png", ".tiff")),
    ("float", ".tif"),
    ("float, one pixel over 1", ".tif"),
    *((form, ".npy") for form in ("8-bit", "float", "boolean", "float64 with more axes", "int64")),
    *(("8-bit", ending) for ending in ("_mask.png", "-pred_v2.png", ".jpg.png", ".png.npy")),
]


@pytest.mark.parametrize("folder", ["truth", "guesses"])
@pytest.mark.parametrize(("form", "suffix"), SAVED)
def test_mask_forms(scenes, folder, form, suffix):
    scenes.replace(folder, FORMS[form], suffix)
    assert counts(scenes.score()) == [scenes.expected()] * 2


def test_jpeg_masks_leave_out_the_published_protocol(scenes):
    scenes.replace("truth", grey, ".JPG", quality=90)
    (result,) = scenes.score()
    assert counts([result]) == [scenes.expected()]
    assert "JPEG" in result.notes[0]


def test_a_png_that_was_once_a_jpeg_is_no_label_map(scenes):
    noise = np.arange(40, dtype=np.uint8) // 4
    scenes.replace("truth", lambda m: np.where(m, 255 - noise, noise))
    assert counts(scenes.score())[0] == scenes.expected()


def test_a_dark_soft_map_is_not_taken_for_binary(scenes, random):
    scenes.replace("guesses", lambda m: (m * 150 + random.integers(99, size=m.shape)).astype("B"))
    save(scenes.root / "guesses/a.png", scenes.guesses["a"].astype(np.uint8))
    scenes.guesses["a"][:] = False
    assert counts(scenes.score())[0] == scenes.expected()


@pytest.mark.parametrize(
    ("folder", "write", "cause"),
    [
        ("truth", lambda m: m + np.roll(m, 9).astype("B"), "label map"),
        ("truth", lambda m: np.maximum(grey(m), np.roll(m, 9) * np.uint8(128)), "label map"),
        ("truth", lambda m: m.astype("B"), "too dark"),
        ("truth", lambda m: m * np.uint8(200), "label map"),
        ("guesses", lambda m: m.astype("B"), "too dark"),
        ("truth", lambda m: np.dstack([grey(m & False)] * 3 + [grey(m)]), "transparency"),
        ("truth", lambda m: np.dstack([grey(m | True)] * 3 + [grey(m)]), "transparency"),
        ("truth", lambda m: grey(m)[1:], "its photo is 40x24"),
        ("guesses", lambda m: grey(m).T, "its photo is 40x24.*--resize"),
        ("guesses", lambda m: np.hstack([grey(m)] * 3), "strip"),
        (
            "guesses",
            lambda m: np.where(m[..., None], np.uint8([253, 231, 37]), np.uint8([68, 1, 84])),
            "false-colour",
        ),
        (
            "guesses",
            lambda m: np.dstack([grey(m) // 2 + 100, *[grey(m | True) // 3] * 2]),
            "overlay",
        ),
    ],
)
def test_unclear_masks_are_all_named(scenes, folder, write, cause):
    for name in "ab":
        save(scenes.root / folder / f"{name}.png", write(scenes.truths[name]))
    with pytest.raises(SamevalError, match=cause) as error:
        scenes.score()
    listed = str(error.value).partition("\n")[2]
    assert [f"{name}.png" in listed for name in "abc"] == [True, True, False]


@pytest.mark.parametrize("folder", ["truth", "guesses"])
def test_missing_ambiguous_and_unreadable_files_are_named_together(scenes, folder):
    folder = scenes.root / folder
    (folder / "a.png").unlink()
    shutil.copy(folder / "b.png", folder / "b.bmp")
    (folder / "c.png").write_bytes((folder / "c.png").read_bytes()[:50])
    with pytest.raises(SamevalError, match=r"(?s)for a\..*b is ambiguous.*c\.png cannot be read"):
        scenes.score()


def test_bad_photos_are_refused_before_the_model_is_needed(scenes):
    photo = scenes.root / "photos/a.png"
    photo.write_bytes(photo.read_bytes()[:200])
    (scenes.root / "photos/phone.heic").write_bytes(b"\0\0\0 ftypheic")
    with pytest.raises(SamevalError, match=r"(?s)a\.png.*phone\.heic"):
        sameval.run(scenes.data(), sameval.Compute(model="no such model"))


def test_an_empty_folder_is_refused(scenes):
    for path in (scenes.root / "truth").iterdir():
        path.unlink()
    with pytest.raises(SamevalError, match="truth holds no images"):
        scenes.score()


PHOTO_FORMS = {
    "grey.png": Image.fromarray,
    "rgba.png": lambda g: Image.fromarray(g).convert("RGBA"),
    "grey-alpha.png": lambda g: Image.fromarray(g).convert("LA"),
    "palette.png": lambda g: Image.fromarray(g).convert("P"),
    "cmyk.tif": lambda g: Image.fromarray(g).convert("RGB").convert("CMYK"),
    "16.png": lambda g: Image.fromarray(g * np.uint16(257)),
    "16.tif": lambda g: Image.fromarray(g * np.uint16(257)),
    "8-in-16.png": lambda g: Image.fromarray(g.astype(np.uint16)),
    "8-in-32.tif": lambda g: Image.fromarray(g.astype(np.int32)),
    "8-in-float.tif": lambda g: Image.fromarray(g.astype(np.float32)),
}


@pytest.mark.parametrize("name", PHOTO_FORMS)
def test_photo_forms(tmp_path, random, name):
    levels = random.integers(256, size=(9, 7), dtype=np.uint8)
    save(tmp_path / name, PHOTO_FORMS[name](levels))
    assert (read_photo(tmp_path / name) == levels[..., None]).all()


def store_turned(path, pixels, tag, tagged=True):
    """Save `pixels` so that they are upright once `tag` is applied."""
    image, exif = Image.fromarray(pixels), Image.Exif()
    image.getexif()[274] = {6: 8, 8: 6}.get(tag, tag)
    exif[274] = tag
    stored = np.array(ImageOps.exif_transpose(image))
    path.with_suffix(".png").unlink()
    save(path, stored, **{"exif": exif} if tagged else {})


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("tag", range(2, 9))
@pytest.mark.parametrize("mask", ["upright", "as stored", "tagged"])
def test_exif_keeps_photo_and_mask_aligned(scenes, tag, mask, suffix):
    clean = counts(sameval.score(data=scenes.data(), select="threshold"))
    store_turned(scenes.root / f"photos/a.{suffix}", scenes.photos["a"], tag)
    if mask != "upright":
        store_turned(scenes.root / "truth/a.png", grey(scenes.truths["a"]), tag, mask == "tagged")
    if tag < 5 and mask != "tagged":
        with pytest.raises(SamevalError, match=r"a\.png is ambiguous.*EXIF"):
            sameval.score(data=scenes.data(), select="threshold")
    else:
        assert counts(sameval.score(data=scenes.data(), select="threshold")) == clean


ODD_NAMES = ["$_35", "-dash", "a b+(c)", "x.png", "ombre é 影", "n" * 200]


def test_odd_names_clutter_and_an_extra_level(tmp_path):
    scenes = Scenes(tmp_path / "données 数", ODD_NAMES)
    clean = counts(sameval.score(data=scenes.data(), masks=scenes.root / "masks"))
    accented = scenes.root / "truth/ombre é 影.png"
    accented.rename(accented.with_name(unicodedata.normalize("NFD", accented.name)))
    for folder in list(scenes.root.iterdir()):
        inner = folder.rename(tmp_path / "moving")
        (folder / "__MACOSX").mkdir(parents=True)
        inner = inner.rename(folder / "unzipped")
        for name in [
            ".DS_Store",
            "._$_35.png",
            "._$_35.json",
            "Thumbs.db",
            "notes.CSV",
            "a.pdf",
            "a.mat",
        ]:
            for place in (folder, inner):
                (place / name).write_bytes(b"\0junk")
    assert counts(scenes.score())[0] == scenes.expected()
    assert (
        counts(sameval.score(data=scenes.data(), masks=scenes.root / "masks", output="run"))
        == clean
    )
    assert counts(sameval.score("run")) == clean


@pytest.mark.parametrize(
    "text",
    [
        "a b+(c)\nx.png",
        "\ufeffa b+(c).png\r\n\r\n  \r\nx.png.png\r\n",
        "photos\\a b+(c).png\ttruth\\a b+(c).png\nphotos\\x.png.png\ttruth\\x.png.png\t\n",
        "./photos/x.png.png ./truth/x.png.png\n./photos/a b+(c).png ./truth/a b+(c).png\n",
        '"a b+(c).png"\nx.png\nx.png\n',
        "# chosen\nfilename\na b+(c)  # the first\nx.png\n",
        "image,label\na b+(c),1\nx.png,0\n,\n",
        ";name;split\n0;a b+(c).png;test\n1;x.png.png;test\n",
        "sep=;\nname;split\na b+(c);test\nx.png;test\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_list_forms(tmp_path, text, encoding):
    scenes = Scenes(tmp_path / "set", ODD_NAMES)
    (tmp_path / "list.txt").write_bytes(text.encode(encoding).replace(b"\xff\xfe" * 2, b"\xff\xfe"))
    assert counts(scenes.score(list_file="list.txt"))[0] == scenes.expected(["a b+(c)", "x.png"])


def test_a_reports_csv_is_a_list(tmp_path):
    scenes = Scenes(tmp_path / "set", ["-65", "'tis", "tis", "a"])
    (tmp_path / "list.csv").write_text("Image,Masks\n'-65,30\n'tis,12\n")
    assert counts(scenes.score(list_file="list.csv"))[0] == scenes.expected(["-65", "'tis"])


def test_a_guarded_name_that_fits_two_images_is_refused(tmp_path):
    scenes = Scenes(tmp_path / "set", ["-65", "'-65"])
    (tmp_path / "list.csv").write_text("Image,Masks\n'-65,30\n")
    with pytest.raises(SamevalError, match="could be '-65 or -65"):
        scenes.score(list_file="list.csv")
    (tmp_path / "list.txt").write_text("'-65.png\n")
    assert counts(scenes.score(list_file="list.txt"))[0] == scenes.expected(["'-65"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nx\ny", r"(?s)line 2: x.*line 3: y"),
        (b"\n", "no image"),
        (b"a\n\xe9t\xe9", "UTF-8"),
        (b"aa\nb", r"line 1: aa"),
    ],
)
def test_bad_lists(scenes, tmp_path, data, message):
    (tmp_path / "list.txt").write_bytes(data)
    with pytest.raises(SamevalError, match=message):
        scenes.score(list_file="list.txt")

"""Opening image files, and reading photos as SAM wants them."""

import io
import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, TiffImagePlugin

from sameval_models.errors import SamevalError

MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
_LIMITS = f"the limit is {MAX_PIXELS // 10**6} megapixels, and {MAX_SIDE} to a side"
_BANDS, _EXTRA_BANDS, _NOT_ALPHA = 277, 338, 0
"""Two tags of TIFF, and a value of the second."""
_NOTE, _DEEP = "sameval", "has 16 bits"

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS rules.


def check_size(height: int, width: int, name: object) -> None:
    if not 0 < height * width <= MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise SamevalError(f"{name} is {width}x{height}: {_LIMITS}.")


@contextmanager
def open_image(path: Path, data: bytes | None = None) -> Iterator[Image.Image]:
    """Open the file at `path`, or its `data`. A failure to decode it becomes a named error."""
    try:
        with Image.open(path if data is None else io.BytesIO(data)) as image:
            check_size(image.height, image.width, path)
            # Pillow forgets this once it has decoded the pixels.
            image.info[_DEEP] = image.format != "BMP" and any(
                ";16" in str(t.args) for t in image.tile
            )
            _check_is_one_picture(image, path)
            yield image
    except Image.DecompressionBombError:
        raise SamevalError(f"{path} is too large: {_LIMITS}.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        is_tiff = path.suffix.lower() in (".tif", ".tiff")
        advice = " If it is a multi-band raster, save it as RGB or grey." if is_tiff else ""
        raise SamevalError(f"{path} cannot be read as an image ({error}).{advice}") from error


def _check_is_one_picture(image: Image.Image, path: Path) -> None:
    """Pillow would read the first page, or the first bands, and say nothing."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bands, extra = image.tag_v2.get(_BANDS, 1), image.tag_v2.get(_EXTRA_BANDS, ())
        if bands > len(image.getbands()) or _NOT_ALPHA in extra:
            raise SamevalError(f"{path} is a raster of {bands} bands. Save it as RGB or grey.")
    # A phone's JPEG may hold a depth map too, and a TIFF smaller copies of itself.
    if image.format != "MPO" and (pages := getattr(image, "n_frames", 1)) > 1:
        width = image.width
        image.seek(1)
        if image.width >= width:
            raise SamevalError(f"{path} has {pages} pages. Save each as a file of its own.")
        image.seek(0)


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 2 to 8, or 1 if the pixels are stored upright."""
    value = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(value) if value in range(2, 9) else 1


def upright_size(image: Image.Image) -> tuple[int, int]:
    """(height, width) once the EXIF tag is applied. Pillow's size for a TIFF already is."""
    sideways = orientation(image) > 4 and image.format != "TIFF"
    return image.size if sideways else image.size[::-1]


def turned(values: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to an array."""
    if orientation > 4:
        values = values.swapaxes(0, 1)
    rows, columns = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return values[:: -1 if rows else 1, :: -1 if columns else 1]


def deep_pixels(image: Image.Image, path: Path, data: bytes | None = None) -> np.ndarray | None:
    """The upright values of an image with more than 8 bits, as grey or RGB; otherwise None."""
    if image.mode.startswith(("I", "F")):
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image, np.float32 if image.mode == "F" else np.int32)
    if not image.info.get(_DEEP):
        return None
    # Pillow keeps only the high byte of 16-bit colour. OpenCV turns a TIFF whatever it is told.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(data or path.read_bytes(), np.uint8), flags)
    if values is None:
        raise ValueError("its 16-bit pixels cannot be decoded")
    values = values[..., ::-1].astype(np.int32)
    return values if image.format == "TIFF" else turned(values, orientation(image))


def read_photo(path: Path, data: bytes | None = None) -> np.ndarray:
    """RGB uint8 [height, width, 3], turned by its EXIF tag. Alpha is dropped."""
    with open_image(path, data) as image:
        if (values := deep_pixels(image, path, data)) is not None:
            image = Image.fromarray(_as_bytes(values, path))
        else:
            ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _as_bytes(values: np.ndarray, path: Path) -> np.ndarray:
    low, high, is_float = values.min(), values.max(), values.dtype.kind == "f"
    if low >= 0 and high <= 255 and not (is_float and (values % 1).any()):
        return values.astype(np.uint8)
    if low >= 0 and 4096 <= high <= 65535 and not is_float:  # Under that, it may be 10 or 12 bits.
        return (values >> 8).astype(np.uint8)
    raise SamevalError(
        f"{path} has {'floating-point ' if is_float else ''}values from {low:g} to {high:g}, "
        "so its white is unclear. Save it with 8 bits, or with the whole range of 16."
    )


def as_photo(image: np.ndarray | str | PathLike[str]) -> np.ndarray:
    """Read a file, or check an array."""
    if isinstance(image, str | PathLike):
        return read_photo(Path(image))
    photo = np.asarray(image)
    if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3:
        raise SamevalError(
            f"An image must be uint8 [height, width, 3], not {photo.dtype} {list(photo.shape)}."
        )
    check_size(photo.shape[0], photo.shape[1], "The image")
    return photo


def png_bytes(pixels: np.ndarray) -> bytes:
    """Encode RGB or grey pixels; a boolean mask becomes 0 and 255."""
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def map_png_bytes(pixels: np.ndarray, **facts: Any) -> bytes:
    """Encode a mask or a soft map with a note, which stays with the file when it is copied.

    That there is one says that the map is upright, whatever its photo's EXIF tag.
    """
    note, encoded = PngImagePlugin.PngInfo(), io.BytesIO()
    note.add_text(_NOTE, json.dumps(facts))
    grey = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    Image.fromarray(grey).save(encoded, "PNG", pnginfo=note, compress_type=zlib.Z_RLE)
    return encoded.getvalue()


def map_note(image: Image.Image) -> dict[str, Any] | None:
    return dict(json.loads(image.info[_NOTE])) if _NOTE in image.info else None

"""Opening image files, and reading photos as SAM wants them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from sameval_models.errors import SamevalError

MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
_LIMITS = f"the limit is {MAX_PIXELS // 10**6} megapixels, and {MAX_SIDE} to a side"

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
            yield image
    except Image.DecompressionBombError:
        raise SamevalError(f"{path} is too large: {_LIMITS}.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise SamevalError(f"{path} cannot be read as an image ({error}).") from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 2 to 8, or 1 if the pixels are stored upright."""
    value = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(value) if value in range(2, 9) else 1


def upright_size(image: Image.Image) -> tuple[int, int]:
    """(height, width) once the EXIF tag is applied. Pillow's size for a TIFF already is."""
    sideways = orientation(image) > 4 and image.format != "TIFF"
    return image.size if sideways else image.size[::-1]


def read_photo(path: Path, data: bytes | None = None) -> np.ndarray:
    """RGB uint8 [height, width, 3], turned by its EXIF tag. Alpha is dropped."""
    with open_image(path, data) as image:
        if image.mode == "F":
            raise SamevalError(f"{path} has floating-point pixels: save it with 8 or 16 bits.")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey rather than scale it.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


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

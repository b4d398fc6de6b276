"""Listing folders as people really keep them."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sameval.batch import log
from sameval_models.errors import SamevalError, refuse

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
# Anything else counts as an image, so that a format which cannot be read is named, not skipped.
_NOT_IMAGES = (
    *(".csv", ".tsv", ".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".log", ".xlsx"),
    *(".db", ".ini", ".zip", ".py", ".m", ".sh", ".html", ".xmp", "readme", "license"),
)


def normal(name: str) -> str:
    """One spelling of accented names, which macOS stores decomposed."""
    return unicodedata.normalize("NFC", name)


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return [folder / name for name in sorted(names) if not name.startswith((".", "__MACOSX"))]


def _is_image(name: str) -> bool:
    name = name.lower()
    if name.startswith("."):
        return name.endswith(IMAGE_SUFFIXES) and not name.startswith("._")
    return not name.endswith(_NOT_IMAGES)


def image_files(folder: Path) -> list[Path]:
    """The images in `folder`, or in the lone subfolder that unzipping left."""
    if not folder.is_dir():
        raise SamevalError(f"{folder} is not a folder.")
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if _is_image(entry.name) and not entry.is_dir()]
    below = subfolders(folder)
    if not names and len(below) == 1:
        return image_files(below[0])
    if not names:
        raise SamevalError(f"{folder} holds no images.")
    if below:
        log.warning("Subfolders of %s are not read: %s", folder, ", ".join(p.name for p in below))
    return [folder / name for name in sorted(names)]


class Index:
    """Paths by the name of the image that they belong to."""

    def __init__(self, folder: Path, named: Iterable[tuple[str, Path]]) -> None:
        self.folder = folder
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for name, path in named:
            self.paths[normal(name)].append(path)

    @classmethod
    def of_images(cls, folder: Path) -> "Index":
        return cls(folder, ((path.stem, path) for path in image_files(folder)))

    def find(self, name: str, what: str) -> Path:
        match self.paths.get(name, []):
            case [path]:
                return path
            case []:
                raise SamevalError(f"{self.folder} has no {what} for {name}.")
            case paths:
                raise SamevalError(f"{name} is ambiguous: {', '.join(map(str, paths))}.")


def photos_at(path: Path) -> dict[str, Path]:
    """One photo or a folder of them, by name."""
    if path.is_file():
        return {normal(path.stem): path}
    if not path.exists():
        raise SamevalError(f"--input: {path} does not exist.")
    found = Index.of_images(path).paths
    clashes = [" and ".join(map(str, paths)) for paths in found.values() if len(paths) > 1]
    refuse(clashes, "These photos share a stem, and would share their output")
    return {name: paths[0] for name, paths in found.items()}

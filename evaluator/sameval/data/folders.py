"""Listing folders as people really keep them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from sameval.core.batch import log
from sameval_models.errors import SamevalError, near_match, refuse

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".dib", ".tif", ".tiff"),
    *(".webp", ".gif", ".avif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".tga"),
    *(".pcx", ".qoi", ".sgi", ".ras"),
    # Pillow reads none of these. They count so that such a photo is named, and not skipped.
    *(".heic", ".heif", ".jxl", ".exr", ".hdr", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf"),
    *(".orf", ".rw2", ".raw"),
)
ARRAY_SUFFIX = ".npy"
_MOST_COMPARED = 20
_WORD_START = re.compile(r"[-_. ]+[^\W\d_]")


def normal(name: str) -> str:
    """One spelling of accented names, which macOS stores decomposed."""
    return unicodedata.normalize("NFC", name)


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return [folder / name for name in sorted(names) if not name.startswith((".", "__MACOSX"))]


def image_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """The images in `folder`, or in the lone subfolder that unzipping left."""
    if not folder.is_dir():
        siblings = (
            [path.name for path in subfolders(folder.parent)] if folder.parent.is_dir() else []
        )
        raise SamevalError(f"{folder} is not a folder.{near_match(folder.name, siblings)}")
    with os.scandir(folder) as entries:
        files = [entry.name for entry in entries if not entry.is_dir()]
    names = [name for name in files if name.lower().endswith(suffixes) and name[:2] != "._"]
    below = subfolders(folder)
    if not names and len(below) == 1:
        return image_files(below[0], suffixes)
    if not names:
        raise SamevalError(f"{folder} holds no images.")
    if below:
        log.warning("Subfolders of %s are not read: %s", folder, ", ".join(p.name for p in below))
    return [folder / name for name in sorted(names)]


class Index:
    """Paths by the name of the image that they belong to."""

    def __init__(
        self, folder: Path, named: Iterable[tuple[str, Path]], photos: Collection[str] = ()
    ) -> None:
        self.folder = folder
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for name, path in named:
            self.paths[normal(name)].append(path)
        self._unclaimed = [name for name in self.paths if name not in photos]

    @classmethod
    def of_photos(cls, folder: Path) -> Index:
        return cls(folder, ((path.stem, path) for path in image_files(folder)))

    @classmethod
    def of_maps(cls, folder: Path, photos: Collection[str]) -> Index:
        """Masks or predictions, named as the `photos` are but for an ending that all share."""
        files = image_files(folder, (*IMAGE_SUFFIXES, ARRAY_SUFFIX))
        pictured = {path.stem for path in files if path.suffix.lower() != ARRAY_SUFFIX}
        files = [p for p in files if p.suffix.lower() != ARRAY_SUFFIX or p.stem not in pictured]
        stems = [normal(path.stem) for path in files]
        shared = os.path.commonprefix([stem[::-1] for stem in stems])[::-1]  # noqa: RUF071
        endings = ["", *(shared[word.start() :] for word in _WORD_START.finditer(shared))]
        ending = max(endings, key=lambda end: sum(s.removesuffix(end) in photos for s in stems))
        return cls(
            folder, zip((stem.removesuffix(ending) for stem in stems), files, strict=True), photos
        )

    def find(self, name: str, what: str) -> Path:
        match self.paths.get(name, []):
            case [path]:
                return path
            case []:
                advice = near_match(name, self._unclaimed[:_MOST_COMPARED])
                raise SamevalError(f"{self.folder} has no {what} for {name}.{advice}")
            case paths:
                raise SamevalError(f"{name} is ambiguous: {', '.join(map(str, paths))}.")


def photos_at(path: Path) -> dict[str, Path]:
    """One photo or a folder of them, by name."""
    if path.is_file():
        return {normal(path.stem): path}
    if not path.exists():
        raise SamevalError(f"--input: {path} does not exist.")
    found = Index.of_photos(path).paths
    clashes = [" and ".join(map(str, paths)) for paths in found.values() if len(paths) > 1]
    refuse(clashes, "These photos share a stem, and would share their output")
    return {name: paths[0] for name, paths in found.items()}

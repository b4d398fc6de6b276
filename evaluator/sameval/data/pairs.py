"""A dataset's photos with their ground truth, checked before any slow work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sameval.batch import Progress, for_each, quiet
from sameval.data.datasets import Dataset
from sameval.data.maps import MapFile, inspect_map, settle
from sameval.data.photos import open_image, orientation, read_photo, upright_size
from sameval.masks.rle import Size
from sameval_models.storage import sha256


@dataclass(frozen=True, slots=True)
class Photo:
    name: str
    path: Path
    size: Size
    """Upright, as SAM sees it."""
    orientation: int
    sha256: str

    @property
    def subset(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Pair:
    photo: Photo
    truth: MapFile


def _inspect_photo(name: str, path: Path, decode: bool) -> Photo:
    """Read a photo's header, and with `decode` prove that the rest can be read too."""
    if decode:
        read_photo(path)
    with open_image(path) as image:
        return Photo(name, path, upright_size(image), orientation(image), sha256(path))


def check_photos(paths: dict[str, Path], progress: Progress = quiet) -> list[Photo]:
    """Check unlabelled photos, given by name."""
    return list(
        for_each(lambda n: _inspect_photo(n, paths[n], True), [*paths], "Checking", progress)
    )


def check_pairs(dataset: Dataset, decode: bool, progress: Progress = quiet) -> Sequence[Pair]:
    """Pair the chosen images with their masks, or refuse, naming every file at fault."""

    def inspect(name: str) -> Pair:
        subset, _, stem = name.rpartition("/")
        part = dataset.parts[subset]
        photo = _inspect_photo(name, part.photos.find(stem, "photo"), decode)
        truth = part.truth.find(stem, "mask")
        return Pair(photo, inspect_map(truth, photo.size, photo.orientation, is_truth=True))

    pairs = list(for_each(inspect, dataset.names, f"Checking {dataset.title}", progress))
    truths = settle([pair.truth for pair in pairs], is_truth=True)
    return [replace(pair, truth=truth) for pair, truth in zip(pairs, truths, strict=True)]

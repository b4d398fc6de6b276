"""A dataset's photos with their ground truth, checked before any slow work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sameval.core.batch import Progress, for_each, quiet
from sameval.core.geometry import Size
from sameval.core.names import ImageName
from sameval.data.datasets import Dataset
from sameval.data.grey import decode_map
from sameval.data.maps import CUT_OFF, MapFile, aligned_truth, inspect_map, with_scales
from sameval.data.photos import open_image, orientation, read_photo, upright_size
from sameval_models.errors import SamevalError
from sameval_models.storage import sha256

_SAMPLE = 20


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
        return ImageName.parse(self.name).subset

    @property
    def stem(self) -> str:
        return ImageName.parse(self.name).stem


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
        photo = _inspect_photo(name, dataset.photo_path(name), decode)
        truth = inspect_map(dataset.truth_path(name), is_truth=True)
        return Pair(photo, aligned_truth(truth, photo.size, photo.orientation))

    pairs = list(for_each(inspect, dataset.names, f"Checking {dataset.title}", progress))
    all_truth = [
        path
        for part in dataset.parts.values()
        for stem in part.photos.paths
        for path in part.truth.paths.get(stem, [])
    ]
    truths = with_scales([pair.truth for pair in pairs], all_truth, True, CUT_OFF, progress)
    if dataset.target is None:
        _refuse_inverted(dataset)
    return [replace(pair, truth=truth) for pair, truth in zip(pairs, truths, strict=True)]


def _refuse_inverted(dataset: Dataset) -> None:
    """Shadows are the dark part of nearly every real photo. A sample of the whole set tells."""

    def marks_the_bright_part(name: str) -> bool | None:
        try:
            light = read_photo(dataset.photo_path(name))[..., 1]
            marks = decode_map(dataset.truth_path(name)).values
        except SamevalError:  # It is refused when it is needed.
            return None
        step = max(1, min(light.shape) // 128)
        light, marked = light[::step, ::step], marks[::step, ::step] > marks.max() / 2
        if light.shape != marked.shape or marked.all() or not marked.any():
            return None
        return bool(light[marked].mean() > 1.1 * light[~marked].mean())

    names = dataset.all_names()
    sample = names[:: math.ceil(len(names) / _SAMPLE)]
    votes = [v for v in for_each(marks_the_bright_part, sample, "Checking") if v is not None]
    if len(votes) > 1 and sum(votes) >= 0.8 * len(votes):
        folder = next(iter(dataset.parts.values())).truth.folder
        raise SamevalError(
            f"The ground truth in {folder} looks inverted: it marks the bright part of "
            f"{sum(votes)} of the {len(votes)} photos tried. Save shadow as white. "
            "If the masks are right, or of something else, give --target NAME."
        )

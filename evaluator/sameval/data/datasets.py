"""Finding a dataset on disk, and choosing its images."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

from sameval.core.batch import log
from sameval.core.names import ImageName
from sameval.core.options import SHADOW, Data, each
from sameval.data.catalog import DATASETS, DEMO, Layout
from sameval.data.demo import demo_root
from sameval.data.folders import Index, subfolders
from sameval.data.lists import listed_names
from sameval_models.errors import SamevalError, check_choice, refuse

CUSTOM = "custom"
_DEPTH = 5


@dataclass(frozen=True)
class Part:
    photos: Index
    truth: Index


@dataclass(frozen=True)
class Dataset:
    name: str
    split: str
    parts: dict[str, Part]
    """By subset; a dataset without subsets has one part, under ""."""
    names: list[str]
    """The chosen images: `stem`, or `subset/stem`."""
    location: dict[str, str]
    """The fields of `Data` that find it again."""
    given_name: str | None = None
    target: str | None = None
    """What the masks are of, if the user has said."""

    @property
    def title(self) -> str:
        title = DATASETS[self.name].title if self.name in DATASETS else self.given_name or self.name
        return title if self.split == "test" else f"{title}, {self.split} split"

    @property
    def official_size(self) -> int | None:
        """The images in the whole official test split, if this is drawn from one."""
        official = self.name in DATASETS and self.split == "test" and self.target in (None, SHADOW)
        return DATASETS[self.name].test_size if official else None

    def photo_path(self, name: str) -> Path:
        subset, stem = ImageName.parse(name)
        return self.parts[subset].photos.find(stem, "photo")

    def truth_path(self, name: str) -> Path:
        subset, stem = ImageName.parse(name)
        return self.parts[subset].truth.find(stem, "mask")

    def all_names(self) -> list[str]:
        return sorted(
            str(ImageName(subset, stem))
            for subset, part in self.parts.items()
            for stem in part.photos.paths
        )

    def only(self, names: Collection[str]) -> Self:
        refuse(sorted(set(names) - set(self.all_names())), f"Not among the photos of {self.title}")
        return replace(self, names=sorted(names))

    def narrowed(self, data: Data) -> Self:
        """Apply --list, then --limit."""
        listed = data.list_file and listed_names(Path(data.list_file), self.names)
        return replace(self, names=sorted(listed or self.names)[: data.limit])


def data_root(data: Data) -> Path:
    return Path(data.root or os.environ.get("SAMEVAL_DATA") or "data").absolute()


def find_datasets(data: Data | str, split: str = "test") -> list[Dataset]:
    """The datasets that `data` asks for, from `split` unless it names another."""
    data = Data(data) if isinstance(data, str) else data
    split = data.split or split
    if data.images and data.ground_truth:
        if data.split:
            raise SamevalError("--split goes with --dataset, not with --images.")
        images, truth = Path(data.images).absolute(), Path(data.ground_truth).absolute()
        location = {"images": str(images), "ground_truth": str(truth)}
        found = [Dataset(CUSTOM, "test", {"": _part(images, truth)}, [], location)]
    elif data.dataset:
        found = [_find(name, split, data_root(data)) for name in each(data.dataset)]
    else:
        raise SamevalError(
            f"Give --dataset ({', '.join(DATASETS)}), or --images and --ground-truth."
        )
    return [
        replace(d, names=d.all_names(), given_name=data.dataset_name, target=data.target).narrowed(
            data
        )
        for d in found
    ]


def _part(images: Path, truth: Path) -> Part:
    photos = Index.of_photos(images)
    part = Part(photos, Index.of_maps(truth, photos.paths.keys()))
    if spare := sorted(part.truth.paths.keys() - photos.paths.keys()):
        more = f" and {len(spare) - 5} more" if len(spare) > 5 else ""
        log.warning("Masks in %s with no photo: %s%s", truth, ", ".join(spare[:5]), more)
    return part


def _find(name: str, split: str, root: Path) -> Dataset:
    check_choice("--dataset", name, DATASETS)
    benchmark = DATASETS[name]
    check_choice(f"--split, for {name},", split, benchmark.splits)
    folders = _folders(demo_root() if name == DEMO else root)
    found = _matches(folders, benchmark.splits[split])
    if not found and (other := benchmark.relabelled):  # noqa: SIM102
        if _matches(folders, DATASETS[other].splits.get(split, [])):
            log.warning("Only %s is there. Its labels differ from %s's.", other, benchmark.title)
            return _find(other, split, root)
    if not found:
        expected = benchmark.example if split == "test" else benchmark.splits[split][0].images
        raise SamevalError(
            f"The {split} split of {benchmark.title} is not under {root}.\n"
            f"Get it from {benchmark.source}\n"
            f"and unpack it so that {root / expected} exists, "
            "or point --root or SAMEVAL_DATA at it."
        )
    subsets = {layout.subset for _, _, layout in found}
    if len({images.parent for images, _, _ in found}) > 1 or len(subsets) < len(found):
        copies = ", ".join(str(images) for images, _, _ in found)
        raise SamevalError(f"{benchmark.title} is found twice ({copies}): point --root at one.")
    if name != DEMO:
        log.info("%s: %s", benchmark.title, found[0][0].parent)
    parts = {layout.subset or "": _part(images, truth) for images, truth, layout in found}
    return Dataset(name, split, parts, [], {} if name == DEMO else {"root": str(root)})


def _folders(root: Path) -> dict[PurePosixPath, Path]:
    """All that lie up to five deep under `root`, by their paths in lower case."""
    level, found = [root], []
    for _ in range(_DEPTH):
        readable = [folder for folder in level if folder.is_dir() and os.access(folder, os.R_OK)]
        level = [below for folder in readable for below in subfolders(folder)]
        found += level
    return {PurePosixPath(folder.as_posix().lower()): folder for folder in found}


def _matches(
    folders: dict[PurePosixPath, Path], layouts: list[Layout]
) -> list[tuple[Path, Path, Layout]]:
    """The folders of photos and of masks that fit a layout. A link to one is not a second one."""
    found: dict[tuple[Path, Path], tuple[Path, Path, Layout]] = {}
    for layout in layouts:
        for path, images in folders.items():
            if path.match(layout.images.lower()):
                expected = images.with_name(layout.truth)
                truth = folders.get(path.with_name(layout.truth.lower()), expected)
                found.setdefault((images.resolve(), truth.resolve()), (images, truth, layout))
    # Photos with no masks beside them count only if there is nothing else, to be named as such.
    labelled = {match[0].parent for match in found.values() if match[1].is_dir()}
    return [match for match in found.values() if match[0].parent in labelled or not labelled]

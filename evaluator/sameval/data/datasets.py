"""Finding a dataset on disk, and choosing its images."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

from sameval.batch import log
from sameval.data.catalog import DATASETS, DEMO, Layout
from sameval.data.demo import demo_root
from sameval.data.folders import Index, subfolders
from sameval.data.lists import listed_names
from sameval.options import Data, each
from sameval_models.errors import SamevalError, refuse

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

    @property
    def title(self) -> str:
        title = DATASETS[self.name].title if self.name in DATASETS else self.name
        return title if self.split == "test" else f"{title}, {self.split} split"

    @property
    def official_size(self) -> int | None:
        """The images in the whole official test split, if this is drawn from one."""
        official = self.name in DATASETS and self.split == "test"
        return DATASETS[self.name].test_size if official else None

    def all_names(self) -> list[str]:
        return sorted(
            f"{subset}/{stem}" if subset else stem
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
    return [replace(dataset, names=dataset.all_names()).narrowed(data) for dataset in found]


def _part(images: Path, truth: Path) -> Part:
    part = Part(Index.of_images(images), Index.of_images(truth))
    if spare := sorted(part.truth.paths.keys() - part.photos.paths.keys()):
        more = f" and {len(spare) - 5} more" * (len(spare) > 5)
        log.warning("Masks in %s with no photo: %s%s", truth, ", ".join(spare[:5]), more)
    return part


def _find(name: str, split: str, root: Path) -> Dataset:
    if name not in DATASETS:
        raise SamevalError(f"--dataset must be one of {', '.join(DATASETS)}, not {name!r}.")
    benchmark = DATASETS[name]
    if split not in benchmark.splits:
        raise SamevalError(f"--split: {name} has {', '.join(benchmark.splits)}, not {split!r}.")
    found = _search(demo_root() if name == DEMO else root, benchmark.splits[split])
    if not found:
        raise SamevalError(
            f"The {split} split of {benchmark.title} is not under {root}.\n"
            f"Get it from {benchmark.source}\n"
            f"and unpack it so that {root / benchmark.example} exists, "
            "or point --root or SAMEVAL_DATA at it."
        )
    if len({images.parent for images, _, _ in found}) > 1:
        copies = ", ".join(str(images) for images, _, _ in found)
        raise SamevalError(f"{benchmark.title} is found twice ({copies}): point --root at one.")
    parts = {layout.subset or "": _part(images, truth) for images, truth, layout in found}
    return Dataset(name, split, parts, [], {} if name == DEMO else {"root": str(root)})


def _search(root: Path, layouts: list[Layout]) -> list[tuple[Path, Path, Layout]]:
    """The shallowest folders of photos and masks under `root` that fit a layout."""
    level = [root]
    for _ in range(_DEPTH):
        readable = [folder for folder in level if folder.is_dir() and os.access(folder, os.R_OK)]
        level = [below for folder in readable for below in subfolders(folder)]
        by_path = {PurePosixPath(folder.as_posix().lower()): folder for folder in level}
        found = [
            (folder, by_path.get(path.with_name(layout.truth.lower())), layout)
            for path, folder in by_path.items()
            for layout in layouts
            if path.match(layout.images.lower())
        ]
        if found:
            return [(f, truth or f.with_name(layout.truth), layout) for f, truth, layout in found]
    return []

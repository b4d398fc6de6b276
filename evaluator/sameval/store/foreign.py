"""Results that other programs wrote: the masks of `amg.py`, or a detector's maps."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from sameval.core.batch import Progress, for_each, log
from sameval.core.names import ImageName
from sameval.core.prediction import IMPORTED, MASKS, Prediction
from sameval.core.rle import Rle
from sameval.data.datasets import Dataset
from sameval.data.folders import ARRAY_SUFFIX, IMAGE_SUFFIXES, Index, subfolders
from sameval.data.maps import MapFile, aligned_prediction, inspect_map, with_scales
from sameval.data.pairs import Pair
from sameval.store import amg
from sameval_models.errors import SamevalError, refuse
from sameval_models.folders import Identity
from sameval_models.storage import fingerprint, sha256


class AmgMasks:
    kind = MASKS

    def __init__(self, folder: Path, dataset: Dataset) -> None:
        self._files = _Files(folder, dataset, _index_masks, "masks")
        self.folder, self.recipe = folder, Identity()
        self.notes: list[str] = []
        self.labels: dict[str, str] = {}

    def __call__(self, pair: Pair) -> Prediction:
        return Prediction(amg.read_masks(self._files.find(pair.photo.name), pair.photo.size))

    def source_hash(self, name: str) -> str:
        path = self._files.find(name)
        if path.is_file():
            return sha256(path)
        return fingerprint([sha256(file) for file in amg.png_files(path)])


class Maps:
    kind = IMPORTED

    def __init__(
        self,
        folder: Path,
        dataset: Dataset,
        pairs: Sequence[Pair],
        cut_off: int,
        resize: str | None,
        progress: Progress,
    ) -> None:
        self._files, self._cut_off = _Files(folder, dataset, Index.of_maps, "prediction"), cut_off
        self.folder, self.recipe = folder, Identity(cut_off=cut_off, resize=resize)

        def inspect(pair: Pair) -> MapFile:
            file = inspect_map(self._files.find(pair.photo.name), is_truth=False)
            return aligned_prediction(file, pair.photo.size, pair.photo.orientation, resize)

        maps = list(for_each(inspect, pairs, "Checking predictions", progress))
        maps = with_scales(maps, self._files.all(), False, cut_off, progress)
        self._maps = {pair.photo.name: file for pair, file in zip(pairs, maps, strict=True)}

        heads = [str(file.note["head"]) for file in maps if file.note and "head" in file.note]
        seen = [str(file.path) for file in maps if (file.note or {}).get("fitted_on_this_photo")]
        refuse(
            seen, "A head made these from images that it was fitted on, so they cannot be scored"
        )
        self.labels = {"head": heads[0]} if heads else {}
        self.notes = []
        if resized := sum(file.size is not None for file in maps):
            how = f", with --resize {resize}" if resize else ""
            self.notes.append(
                f"{resized} of the maps were resized bilinearly to their photos{how}."
            )

    def __call__(self, pair: Pair) -> Prediction:
        file = self._maps[pair.photo.name]
        grey = file.read()
        marked = grey > self._cut_off
        is_soft = (grey != marked * np.uint8(255)).any()
        return Prediction([Rle.from_pixels(marked)], soft=grey if is_soft else None)

    def source_hash(self, name: str) -> str:
        return self._maps[name].sha256 if name in self._maps else sha256(self._files.find(name))


class _Files:
    """Looks in a subfolder for each subset (`ADE`, `shadow_ADE`), or else in the folder itself."""

    def __init__(
        self,
        folder: Path,
        dataset: Dataset,
        index: Callable[[Path, Collection[str]], Index],
        what: str,
    ) -> None:
        if not folder.is_dir():
            raise SamevalError(f"{folder} is not a folder.")
        self._folder, self._what = folder, what
        self._homes = {subset: _home(folder, subset) for subset in dataset.parts}
        self._stems: dict[Path, Counter[str]] = {home: Counter() for home in self._homes.values()}
        for subset, part in dataset.parts.items():
            self._stems[self._homes[subset]].update(part.photos.paths.keys())
        wanted = {self._homes[ImageName.parse(name).subset] for name in dataset.names}
        self._indexes = {
            home: index(home, stems)
            for home, stems in self._stems.items()
            if home in wanted or home != folder
        }

    def find(self, name: str) -> Path:
        subset, stem = ImageName.parse(name)
        home = self._homes[subset]
        if self._stems[home][stem] > 1:
            raise SamevalError(
                f"{stem} is in several subsets: give each its own subfolder of {self._folder}."
            )
        if home not in self._indexes:
            raise SamevalError(f"{self._folder} has no {self._what} for {name}.")
        return self._indexes[home].find(stem, self._what)

    def all(self) -> list[Path]:
        """The files for every photo of the dataset, chosen or not."""
        found = (i.paths.get(s, []) for home, i in self._indexes.items() for s in self._stems[home])
        return [path for paths in found for path in paths]


def _home(folder: Path, subset: str) -> Path:
    match [
        path for path in subfolders(folder) if subset and path.name.rpartition("_")[2] == subset
    ]:
        case []:
            return folder
        case [home]:
            log.info("Results for %s: %s", subset, home)
            return home
        case homes:
            raise SamevalError(
                f"{' and '.join(map(str, homes))} could each hold the results for {subset}. "
                "Give a folder that has only one."
            )


def _index_masks(folder: Path, photos: Collection[str]) -> Index:
    files = [path for path in folder.iterdir() if not path.name.startswith("._") and path.is_file()]
    lists, below = [path for path in files if path.suffix.lower() == ".json"], subfolders(folder)
    if not lists and len(below) == 1 and not (below[0] / amg.METADATA).exists():
        return _index_masks(below[0], photos)
    named: Iterable[tuple[str, Path]] = [
        *((p.stem, p) for p in lists),
        *((p.name, p) for p in below),
    ]
    is_maps = any(path.suffix.lower() in (*IMAGE_SUFFIXES, ARRAY_SUFFIX) for path in files)
    if is_maps and not any(name in photos for name, _ in named):
        raise SamevalError(
            f"{folder} holds one map for each image, and not the output of amg.py. "
            "Give it as --predictions."
        )
    return Index(folder, named, photos)

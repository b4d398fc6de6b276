"""The run folder: the seam between slow generation and quick scoring."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sameval.core.batch import for_each, log
from sameval.core.options import Data, PathName, each
from sameval.data.datasets import CUSTOM, Dataset, find_datasets
from sameval.data.folders import subfolders
from sameval.data.pairs import Pair
from sameval.store.record import RUN, RunRecord
from sameval.store.results import Store
from sameval_models.errors import DamagedError, SamevalError, near_match, refuse
from sameval_models.folders import Identity, check_current
from sameval_models.storage import fingerprint, sha256


@dataclass(frozen=True)
class Addition:
    """What a command is about to put in a run."""

    dataset: Dataset
    pairs: Sequence[Pair]
    origin: Identity
    """The model, or the folder that is imported."""
    recipes: Mapping[str, Identity]
    """By store."""
    selections: Sequence[str | None]
    name: str | None = None
    labels: Mapping[str, str] | None = None
    sources: Mapping[str, str] | None = None


@dataclass
class RunFolder:
    path: Path
    record: RunRecord

    @classmethod
    def open(cls, path: Path) -> Self:
        if not path.exists() and path.parent.is_dir():
            runs = [str(folder) for folder in subfolders(path.parent) if RUN.holds(folder)]
            raise SamevalError(f"{path} does not exist.{near_match(str(path), runs)}")
        return cls(path, RunRecord.parse(RUN.read(path), path))

    @classmethod
    def open_all(cls, paths: PathName | Iterable[PathName]) -> list[Self]:
        """Runs, where a folder of runs stands for those in it."""
        found = []
        for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
            inside = subfolders(path) if path.is_dir() and not RUN.holds(path) else []
            found += [folder for folder in inside if RUN.holds(folder)] or [path]
        return [cls.open(path) for path in dict.fromkeys(found)]

    @classmethod
    def existing(cls, path: Path) -> Self | None:
        """The run at a path that is about to be written to, unless it has no readable record."""
        content = RUN.claim(path)
        try:
            return cls(path, RunRecord.parse(content, path)) if content else None
        except DamagedError:
            return None

    @classmethod
    def claim(cls, path: Path, new: Addition) -> Self:
        """Start a run at `path`, or widen the one that is there. The caller holds its lock."""
        dataset = new.dataset
        identity = {"dataset": dataset.name, "split": dataset.split} | new.origin
        stores = {kind: fingerprint([identity, recipe]) for kind, recipe in new.recipes.items()}
        for recipe in new.recipes.values():
            identity |= recipe
        if existing := cls.existing(path):
            old = existing.record
            check_current(path, old.identity, identity)
            existing._check_same_data(dataset)
        else:
            old = RunRecord(identity)
            _check_orphans(path, stores)
        images = sorted({*old.images, *dataset.names}.intersection(dataset.all_names()))
        record = replace(
            old,
            identity=old.identity | identity,
            name=new.name or old.name,
            labels={**old.labels, **(new.labels or {})},
            location=dataset.location,
            dataset_name=dataset.given_name or old.dataset_name,
            target=dataset.target or old.target,
            selections=list(dict.fromkeys([*old.selections, *new.selections])),
            images=images,
            truth=old.truth | {pair.photo.name: pair.truth.sha256 for pair in new.pairs},
            sources={**old.sources, **(new.sources or {})},
            stores=old.stores | {kind: old.stores.get(kind) or new for kind, new in stores.items()},
        )
        RUN.write(path, vars(record))
        return cls(path, record)

    def _check_same_data(self, dataset: Dataset) -> None:
        """Data in another place may have moved. Other photos or other labels are another run."""
        record = self.record
        if dataset.location == record.location:
            return
        truth, known = dict(record.truth), set(dataset.all_names())
        if truth.keys() < set(record.images) and self._is_in_place():  # It is of format 1.
            before = self.dataset(Data())
            truth |= {name: sha256(before.truth_path(name)) for name in before.names}

        def difference(name: str) -> str | None:
            if name not in known:
                return f"{name} is missing here"
            photo, mask = dataset.photo_path(name), dataset.truth_path(name)
            if name in truth and sha256(mask) != truth[name]:
                return f"{mask} is other ground truth"
            stored = {self.store(kind).photo_hash(name) for kind in record.stores}
            return f"{photo} is another photo" if stored - {None, sha256(photo)} else None

        refuse(
            filter(None, for_each(difference, record.images, "Comparing the data")),
            f"{self.path} is a run on the data in {' and '.join(record.location.values())}, "
            "so choose another --output",
        )

    def add_environment(self, environment: dict[str, str]) -> None:
        if environment not in self.record.environments:
            self.record = replace(
                self.record, environments=[*self.record.environments, environment]
            )
            RUN.write(self.path, vars(self.record))

    def store(self, kind: str) -> Store:
        record = self.record
        trusted = kind in record.format_1_stores
        return Store(self.path / kind, record.stores.get(kind), trusted, record.sources)

    def dataset(self, data: Data) -> Dataset:
        """The run's images: where they were, unless `data` says where they are now."""
        record = self.record
        name, split = record.identity["dataset"], record.identity["split"]
        if data.split not in (None, split) or each(data.dataset) not in ([], [name]):
            raise SamevalError(f"{self.path} is a run on the {split} split of {name}.")
        where = Data(root=data.root, images=data.images, ground_truth=data.ground_truth)
        if not (data.root or data.images) and self._is_in_place():
            recorded: dict[str, Any] = record.location
            where = Data(**recorded)
        if name != CUSTOM and not where.images:
            where = replace(where, dataset=name, split=split)
        elif not where.images:
            raise SamevalError(
                f"The images of {self.path} were in {' and '.join(record.location.values())}. "
                "Say where they are now with --images and --ground-truth."
            )
        (found,) = find_datasets(where)
        found = replace(
            found,
            name=name if where.images else found.name,
            split=split,
            given_name=data.dataset_name or record.dataset_name,
            target=data.target or record.target,
        )
        return found.only(record.images).narrowed(data)

    def changed_truth(self, pairs: Iterable[Pair]) -> int:
        """How many of the pairs have other ground truth than the run was made with."""
        known = self.record.truth
        return sum(known.get(p.photo.name, p.truth.sha256) != p.truth.sha256 for p in pairs)

    def _is_in_place(self) -> bool:
        return all(Path(place).exists() for place in self.record.location.values())


def _check_orphans(path: Path, recipes: Mapping[str, str]) -> None:
    """Results that have lost their record go on, if this is the command that made them."""
    for kind, recipe in recipes.items():
        if set(Store(path / kind).recipes()) - {recipe}:
            raise SamevalError(
                f"{path / RUN.record} is damaged, and the results there are of another model or "
                f"other settings. {RUN.mend}"
            )
    if RUN.holds(path):
        log.warning("%s was damaged, and is written again.", path / RUN.record)

"""The run folder: the seam between slow generation and quick scoring."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sameval.data.datasets import CUSTOM, Dataset, find_datasets
from sameval.data.folders import subfolders
from sameval.data.pairs import Photo
from sameval.machine import versions
from sameval.masks.amg import parse_records
from sameval.masks.rle import Rle
from sameval.options import Data, PathName, each
from sameval.runs.identity import Identity, check_same
from sameval_models.errors import SamevalError
from sameval_models.storage import check_format, read_json, write_json

FORMAT_VERSION = 1
RECORD = "run.json"


@dataclass(frozen=True)
class Store:
    """One JSON file an image: its masks, and the hash of the photo that they were made from."""

    folder: Path

    def path(self, photo: Photo) -> Path:
        return self.folder / f"{photo.name}.json"

    def write(self, photo: Photo, records: list[dict[str, Any]]) -> None:
        write_json(self.path(photo), {"image_sha256": photo.sha256, "masks": records})

    def write_plain(self, photo: Photo, masks: Iterable[Rle]) -> None:
        self.write(photo, [{"segmentation": mask.to_coco(), "area": mask.area} for mask in masks])

    def get(self, photo: Photo) -> list[Rle] | None:
        """The stored masks, or None if there are none for the photo as it is now."""
        path, mend = self.path(photo), "Delete it, and repeat the command that made the run."
        if not path.exists():
            return None
        content = read_json(path, mend)
        if not isinstance(content, dict) or "image_sha256" not in content:
            raise SamevalError(f"{path} is damaged: it has no image hash. {mend}")
        if content["image_sha256"] != photo.sha256:
            return None
        return parse_records(content.get("masks"), photo.size, path, mend)

    def __call__(self, photo: Photo) -> list[Rle]:
        if (masks := self.get(photo)) is None:
            fault = f"is older than {photo.path}" if self.path(photo).exists() else "is missing"
            raise SamevalError(f"{self.path(photo)} {fault}: repeat the command that made the run.")
        return masks


@dataclass(frozen=True)
class Record:
    """The content of run.json."""

    name: str
    identity: Identity
    location: dict[str, str]
    selections: list[str | None]
    images: list[str]
    environments: list[dict[str, str]] = field(default_factory=list)
    """Each device and set of versions that has worked on the run."""
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class RunFolder:
    path: Path
    record: Record

    @classmethod
    def open(cls, path: Path) -> Self:
        file, mend = path / RECORD, "Delete it, and start the run again in a new folder."
        if not file.exists():
            raise SamevalError(f"{path} is not a run folder: it has no {RECORD}.")
        content = read_json(file, mend)
        check_format(content, FORMAT_VERSION, file, mend)
        match content:
            case {
                "name": str(name),
                "identity": {"dataset": str(), "split": str()} as identity,
                "location": dict(location),
                "selections": list(selections),
                "images": [str(), *_] as images,
                "environments": list(environments),
            } if location.keys() <= {"root", "images", "ground_truth"}:
                record = Record(name, dict(identity), location, selections, [*images], environments)
                return cls(path, record)
        raise SamevalError(f"{file} is damaged. {mend}")

    @classmethod
    def open_all(cls, paths: PathName | Iterable[PathName]) -> list[Self]:
        """Runs, where a folder of runs stands for those in it."""
        found = []
        for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths):
            inside = subfolders(path) if path.is_dir() and not (path / RECORD).exists() else []
            found += [folder for folder in inside if (folder / RECORD).exists()] or [path]
        return [cls.open(path) for path in found]

    @classmethod
    def claim(
        cls,
        path: Path,
        name: str,
        dataset: Dataset,
        identity: Identity,
        selections: Iterable[str | None],
        device: str = "none",
    ) -> Self:
        """Start a run at `path`, or widen the one that is there. The caller holds its lock."""
        identity = {"dataset": dataset.name, "split": dataset.split} | identity
        if (path / RECORD).exists():
            old = cls.open(path).record
            check_same(old.identity, identity, path)
        elif any(not file.name.startswith(".") for file in path.iterdir()):
            raise SamevalError(f"--output: {path} holds other files. Choose an empty folder.")
        else:
            old = Record(name, identity, {}, [], [])
        environment = {"device": device} | versions()
        record = Record(
            old.name if old.identity.keys() > identity.keys() else name,  # The fuller one's.
            old.identity | identity,
            dataset.location,
            list(dict.fromkeys([*old.selections, *selections])),
            sorted({*old.images, *dataset.names}.intersection(dataset.all_names())),
            [*(other for other in old.environments if other != environment), environment],
        )
        write_json(path / RECORD, asdict(record), indent=1)
        return cls(path, record)

    def store(self, kind: str) -> Store:
        """SAM's `masks`, or the one mask an image of a `head` or of other `predictions`."""
        return Store(self.path / kind)

    def dataset(self, data: Data) -> Dataset:
        """The run's images: where they were, unless `data` says where they are now."""
        name, split = self.record.identity["dataset"], self.record.identity["split"]
        if data.split not in (None, split) or each(data.dataset) not in ([], [name]):
            raise SamevalError(f"{self.path} is a run on the {split} split of {name}.")
        where = replace(data, dataset=(), split=None, limit=None, list_file=None)
        recorded: dict[str, Any] = self.record.location
        if not (data.root or data.images) and all(Path(p).exists() for p in recorded.values()):
            where = Data(**recorded)
        if name != CUSTOM and not where.images:
            where = replace(where, dataset=name, split=split)
        elif not where.images:
            raise SamevalError(
                f"The images of {self.path} were in {' and '.join(recorded.values())}. "
                "Say where they are now with --images and --ground-truth."
            )
        (found,) = find_datasets(where)
        return replace(found, name=name, split=split).only(self.record.images).narrowed(data)

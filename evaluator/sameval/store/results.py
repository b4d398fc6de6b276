"""One method's predictions within a run folder."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sameval.core.prediction import Prediction
from sameval.data.pairs import Pair
from sameval.data.photos import png_bytes
from sameval.store.amg import parse_records
from sameval.store.record import RUN
from sameval_models.errors import DamagedError, SamevalError
from sameval_models.storage import digest, read_json, write_json, write_whole


@dataclass(frozen=True)
class Store:
    """For each image, JSON with the hashes of all that it came from, and perhaps a soft map."""

    folder: Path
    recipe: str | None = None
    """The hash of the model and the settings."""
    trusts_format_1: bool = False
    """Whether a file with no such hash is known to be of this recipe."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """For imported results, the hash of the file that each must have been read from."""

    def path(self, pair: Pair) -> Path:
        return self.folder / f"{pair.photo.name}.json"

    def write(self, pair: Pair, prediction: Prediction, read_truth: bool = False) -> None:
        content: dict[str, Any] = {"image_sha256": pair.photo.sha256, "recipe": self.recipe}
        if read_truth:
            content["truth_sha256"] = pair.truth.sha256
        if self.sources:
            content["source_sha256"] = self.sources[pair.photo.name]
        if prediction.soft is not None:
            write_whole(self.path(pair).with_suffix(".png"), soft := png_bytes(prediction.soft))
            content["soft_sha256"] = digest(soft)
        write_json(self.path(pair), content | {"masks": prediction.records()})

    def holds(self, pair: Pair) -> bool:
        """Whether it has a whole prediction for the pair as it is now."""
        try:
            return self.path(pair).exists() and bool(self(pair))
        except SamevalError:
            return False

    def __call__(self, pair: Pair) -> Prediction:
        path = self.path(pair)
        content = read_json(path, RUN.mend)
        if not isinstance(content, dict) or "image_sha256" not in content:
            raise DamagedError(f"{path} is damaged: it has no image hash. {RUN.mend}")
        recipe = content.get("recipe", self.recipe if self.trusts_format_1 else "unknown")
        truth = content.get("truth_sha256", pair.truth.sha256)
        for origin, is_same in [
            (pair.photo.path, content["image_sha256"] == pair.photo.sha256),
            (pair.truth.path, truth == pair.truth.sha256),
            ("the run's settings", recipe == self.recipe),
            ("its source", content.get("source_sha256") == self.sources.get(pair.photo.name)),
        ]:
            if not is_same:
                raise SamevalError(f"{path} is older than {origin}. {RUN.mend}")
        masks = parse_records(content.get("masks"), pair.photo.size, path, RUN.mend)
        soft = _read_soft(path, content["soft_sha256"]) if "soft_sha256" in content else None
        return Prediction(masks, content["masks"], soft)

    def recipes(self) -> Iterator[str]:
        """That of each readable file."""
        return filter(None, (_peek(path, "recipe") for path in self.folder.rglob("*.json")))

    def photo_hash(self, name: str) -> str | None:
        """That of the photo which an image's file was made from, if the file is readable."""
        return _peek(self.folder / f"{name}.json", "image_sha256")


def _peek(path: Path, key: str) -> str | None:
    try:
        return read_json(path, RUN.mend)[key]
    except DamagedError, KeyError, TypeError:
        return None


def _read_soft(beside: Path, sha256: str) -> np.ndarray:
    path = beside.with_suffix(".png")
    data = path.read_bytes() if path.is_file() else b""
    if digest(data) != sha256:
        raise DamagedError(f"{path} is missing or damaged. {RUN.mend}")
    return np.asarray(Image.open(io.BytesIO(data)))

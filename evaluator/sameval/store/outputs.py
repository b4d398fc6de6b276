"""A folder of results for unlabelled photos, which can be resumed and may hold other files too.

The results have names that others fix, so what is known of them is kept in `.sameval/`. A photo's
marker there is empty while its results are written, and then says what they were made from. A
result with no marker is someone else's file, and is never replaced.
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sameval.core.prediction import Prediction
from sameval.data.pairs import Photo
from sameval.store import amg
from sameval_models.errors import SamevalError, refuse
from sameval_models.folders import FolderKind, Identity, check_current
from sameval_models.storage import digest, fingerprint, write_json, write_whole

STATE = ".sameval"
OUTPUT = FolderKind(
    "an output folder", f"{STATE}/output.json", 2, "Repeat the command.", exclusive=False
)
_ENDINGS = {".png": b"IEND\xaeB`\x82", ".json": b"]"}


@dataclass(frozen=True)
class OutputForm:
    """How a command saves its result for a photo."""

    name: str
    patterns: Sequence[str]
    """The files or the folder, with {} for the photo's name."""
    save: Callable[[Photo, Prediction, list[Path]], None]
    same_in_format_1: bool = False


class OutputFolder:
    """The caller holds the lock on its `STATE`."""

    def __init__(self, path: Path, form: OutputForm, photos: Sequence[Photo]) -> None:
        self.path, self._form = path, form
        self._recipe = ""
        foreign = [
            str(target)
            for photo in photos
            for target in self._targets(photo)
            if target.exists() and not self._marker(photo).exists()
        ]
        refuse(foreign, "--output holds these already, and sameval did not write them")

    def claim(self, identity: Identity, defaults: Identity) -> None:
        """`defaults` are the values of settings that an older record does not state."""
        record, self._recipe = OUTPUT.claim(self.path), fingerprint(identity)
        stored = (record or {}).get("identity")
        if isinstance(stored, dict):
            check_current(self.path, defaults | stored, identity)
        else:
            markers = (self.path / STATE / "done").glob("[!.]*")
            recipes = {marker: _read_marker(marker).get("recipe") for marker in markers}
            if set(recipes.values()) - {None, self._recipe}:
                raise SamevalError(
                    f"{self.path / OUTPUT.record} is damaged, and the results there are of another "
                    "model or other settings. Repeat the command that made them."
                )
            for marker, recipe in recipes.items():
                if recipe is None:  # Nothing says how its results were made.
                    write_whole(marker, b"")
        OUTPUT.write(self.path, {"identity": identity})

    def is_done(self, photo: Photo) -> bool:
        marker = _read_marker(self._marker(photo))
        old_form = self._form.name if self._form.same_in_format_1 else None
        if (marker.get("photo"), marker.get("form", old_form)) != (photo.sha256, self._form.name):
            return False
        return all(map(_is_whole, self._targets(photo)))

    def save(self, photo: Photo, prediction: Prediction) -> None:
        write_whole(self._marker(photo), b"")
        self._form.save(photo, prediction, self._targets(photo))
        facts = {"photo": photo.sha256, "recipe": self._recipe, "form": self._form.name}
        write_json(self._marker(photo), facts)

    def _targets(self, photo: Photo) -> list[Path]:
        return [self.path / pattern.format(photo.name) for pattern in self._form.patterns]

    def _marker(self, photo: Photo) -> Path:
        name = digest(os.fsencode(self._form.patterns[0].format(photo.name)))
        return self.path / STATE / "done" / name


def _read_marker(path: Path) -> dict[str, str]:
    text = path.read_text(errors="replace") if path.exists() else ""
    try:
        return dict(json.loads(text))
    except ValueError, TypeError:
        return {"photo": text}  # Format 1 has only that hash.


def _is_whole(path: Path) -> bool:
    """A power cut leaves a file empty, cut short, or ending in zeros."""
    if path.is_dir():
        try:
            return all(_is_whole(path / f"{n}.png") for n in amg.listed_numbers(path))
        except SamevalError:
            return False
    if not path.exists() or path.suffix not in _ENDINGS:
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 16, 0))
        return file.read().rstrip().endswith(_ENDINGS[path.suffix])

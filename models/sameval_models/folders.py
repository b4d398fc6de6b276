"""Whether a folder is sameval's own, and whether it was made as a command would make it now.

Exports, runs, outputs and reports each keep a record in their folder. Its `identity` holds all that
the folder's content depends on.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sameval_models.errors import DamagedError, SamevalError, refuse
from sameval_models.storage import check_format, read_json, write_whole

Identity = dict[str, Any]
Record = dict[str, Any]


@dataclass(frozen=True)
class FolderKind:
    noun: str
    record: str
    """The record's path within the folder."""
    format_version: int
    mend: str
    """What to do about a damaged record."""
    marks: tuple[str, ...] = ()
    """Other files that show the folder to be of this kind."""
    exclusive: bool = True
    """Whether a folder that already holds someone else's files is refused."""

    def holds(self, folder: Path) -> bool:
        return any((folder / name).exists() for name in (self.record, *self.marks))

    def read(self, folder: Path) -> Record:
        path = folder / self.record
        if not path.exists():
            raise SamevalError(f"{folder} is not {self.noun}: it has no {self.record}.")
        content = read_json(path, self.mend)
        check_format(content, self.format_version, path, self.mend)
        return content

    def write(self, folder: Path, record: Record) -> None:
        content = {"format_version": self.format_version} | record
        write_whole(folder / self.record, json.dumps(content, indent=1).encode(), durable=True)

    def claim(self, folder: Path) -> Record | None:
        """Refuse a folder that is not ours to write to. Returns its record, if that is readable."""
        if self.exclusive and folder.is_dir() and not self.holds(folder):  # noqa: SIM102
            if any(not path.name.startswith(".") for path in folder.iterdir()):
                raise SamevalError(f"--output: {folder} holds other files. Choose an empty folder.")
        try:
            return self.read(folder) if (folder / self.record).exists() else None
        except DamagedError:
            return None


def check_current(folder: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuse to add to a folder whose identity differs in anything that both state."""
    differences = [
        f"{key} is {_brief(stored[key])} there, and {_brief(value)} here"
        for key, value in json.loads(json.dumps(wanted)).items()
        if stored.get(key, value) != value
    ]
    refuse(differences, f"{folder} was made in another way, so choose another --output")


def _brief(value: object) -> str:
    text = str(value)
    return text if len(text) <= 120 else f"{text[:120]}..."

"""The encoder's outputs, kept in the user's cache. Whatever goes wrong here costs only time."""

import contextlib
import math
import os
import tempfile
import time
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from sameval_models.catalog import home
from sameval_models.errors import SamevalError

DEFAULT_GB = 5
_YEAR = 365 * 24 * 3600


def _mark_used(path: Path, ago: float = 0) -> None:
    """The file system's own clock is too coarse to order uses that follow closely."""
    os.utime(path, (time.time() - ago,) * 2)


class EmbeddingCache:
    """One file for each tensor: a zip archive, whose checksum shows any damage."""

    def __init__(self) -> None:
        self.folder = home() / "embeddings"
        text = os.environ.get("SAMEVAL_CACHE_GB") or str(DEFAULT_GB)
        try:
            self.limit = float(text) * 1e9
        except ValueError:
            self.limit = math.nan
        if not self.limit >= 0:
            raise SamevalError(f"SAMEVAL_CACHE_GB must be a number from 0, not {text!r}.")

    def get(self, key: str, names: Iterable[str]) -> dict[str, np.ndarray] | None:
        """All of those tensors, or None."""
        tensors = {}
        for name in names:
            path = self._path(key, name)
            try:
                with np.load(path) as archive:
                    tensors[name] = archive[path.stem]
                _mark_used(path)
            except OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile:
                return None
        return tensors

    def put(self, key: str, tensors: Mapping[str, np.ndarray], spare: Collection[str]) -> None:
        """Those that are `spare`, which nobody has asked for yet, count as old and go first."""
        with contextlib.suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            for name, tensor in tensors.items():
                self._write(self._path(key, name), tensor)
                _mark_used(self._path(key, name), ago=_YEAR if name in spare else 0)
        self._shrink()

    def size(self) -> int:
        return sum(size for _, size, _ in self._files())

    def _path(self, key: str, name: str) -> Path:
        return self.folder / f"{key}-{name}.npz"

    def _write(self, path: Path, tensor: np.ndarray) -> None:
        # Only this user can read such a file, and no other process has its name.
        handle, unfinished = tempfile.mkstemp(dir=self.folder)
        try:
            with os.fdopen(handle, "wb") as file:
                np.savez(file, **{path.stem: tensor})  # type: ignore[arg-type]
            Path(unfinished).replace(path)
        finally:
            Path(unfinished).unlink(missing_ok=True)

    def _files(self) -> list[tuple[float, int, str]]:
        """Each file's last use, size and path. Another process may be removing some."""
        files = []
        with contextlib.suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        return files

    def _shrink(self) -> None:
        kept = 0
        for _, size, path in sorted(self._files(), reverse=True):
            kept += size
            if kept > self.limit:
                with contextlib.suppress(OSError):
                    Path(path).unlink()

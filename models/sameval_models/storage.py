"""Writing files so that a crash or a second process cannot leave a wrong one."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from sameval_models.errors import DamagedError, SamevalError


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def partial(path: Path) -> Path:
    """A hidden name beside `path` for its unfinished content, short whatever `path` is."""
    return path.with_name(f".{digest(os.fsencode(path.name))[:16]}.partial")


def fingerprint(content: object) -> str:
    """The hash of anything that JSON can hold."""
    return digest(json.dumps(content, sort_keys=True).encode())


def write_whole(path: Path, data: bytes, durable: bool = False) -> None:
    """Replace `path` at once: a reader sees the old content or the new, never a part.

    `durable` makes that hold through a power cut too. It is for what no command can rebuild.
    """
    unfinished = partial(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise SamevalError(f"Cannot write {path}: {error.strerror}.") from error


def write_json(path: Path, content: object) -> None:
    write_whole(path, json.dumps(content).encode())


def read_json(path: Path, mend: str) -> Any:
    """Parse a stored file. `mend` tells the user what to do if it is damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is missing or damaged ({error}). {mend}") from error


def check_format(content: object, newest: int, path: Path, mend: str) -> None:
    """Refuse stored content whose format this release does not know."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise DamagedError(f"{path} is damaged (it has no format version). {mend}")
    if version > newest:
        raise SamevalError(
            f"{path} has format version {version}, and this sameval reads up to {newest}. "
            "Upgrade sameval to open it."
        )


@contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    """Create `folder` and be its only writer. The lock dies with its process."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        raise SamevalError(f"Another sameval process is writing to {folder}.") from None
    except OSError as error:
        raise SamevalError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()

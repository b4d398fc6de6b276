"""The tensors in a checkpoint file, of either format, whatever its suffix."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (It teaches numpy bfloat16.)
import numpy as np
from safetensors import safe_open

from sameval_exporter.checkpoints import pickled
from sameval_exporter.weights import Stored
from sameval_models.errors import SamevalError

_DEEPEST = 6


def read_tensors(path: Path) -> list[dict[str, Stored]]:
    """Each dictionary of tensors in the file, with the keys that lead to it joined by dots."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        content = _load_safetensors(path) if is_safetensors else pickled.load(path)
    except Exception as error:  # A damaged pickle can raise anything.
        raise _unreadable(path, error) from error
    return [
        {name: _guarded(tensor, path) for name, tensor in tensors.items()}
        for tensors in _dictionaries(content, "", _DEEPEST)
    ]


def _load_safetensors(path: Path) -> dict[str, Stored]:
    def read(name: str) -> np.ndarray:
        # Opened anew each time, or the whole file would end up mapped into memory.
        with safe_open(path, "numpy") as file:
            return file.get_tensor(name)

    with safe_open(path, "numpy") as file:
        names = file.keys()
        return {
            name: Stored(tuple(file.get_slice(name).get_shape()), functools.partial(read, name))
            for name in names
        }


def _dictionaries(content: Any, prefix: str, depth: int) -> Iterator[dict[str, Stored]]:
    if isinstance(content, dict) and depth:
        yield {f"{prefix}{k}": value for k, value in content.items() if isinstance(value, Stored)}
        for key, value in content.items():
            if "optim" not in str(key):  # An optimizer may keep tensors under the weights' names.
                yield from _dictionaries(value, f"{prefix}{key}.", depth - 1)


def _guarded(tensor: Stored, path: Path) -> Stored:
    def read() -> np.ndarray:
        try:
            return tensor.read()
        except Exception as error:
            raise _unreadable(path, error) from error

    return Stored(tensor.shape, read)


def _unreadable(path: Path, error: Exception) -> SamevalError:
    return SamevalError(f"{path} is not a readable safetensors or PyTorch file ({error}).")

"""What `torch.save` writes, read without PyTorch and without running any of it.

Unpickling is unsafe because a file names the functions to call. Here no name is ever looked up:
those that rebuild tensors and dictionaries map to this module's own, and all others, such as a
training script's configuration, to a class that does nothing.
"""

import collections
import io
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from sameval_exporter.weights import Stored

_TYPES = {
    "FloatStorage": np.float32,
    "DoubleStorage": np.float64,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}
_OLD_FORMAT_MAGIC = 0x1950A86A20F9469CFC6C


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype


class _Inert(dict):
    """Takes any arguments, state and items, and does nothing with them."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        pass

    def _ignore(self, *arguments: Any) -> None:
        pass

    __call__ = __setstate__ = append = extend = add = _ignore
    __hash__ = object.__hash__  # type: ignore[assignment]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], read_storage: Callable[[str], bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self._read_storage = read_storage
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _TYPES:
            return name
        known = {
            ("collections", "OrderedDict"): collections.OrderedDict,
            ("torch._utils", "_rebuild_tensor_v2"): self._tensor,
            ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
        }
        return known.get((module, name)) or type("Inert", (_Inert,), {})

    def persistent_load(self, identifier: Any) -> _Storage:
        _, kind, key, *_ = identifier
        self.storages[key] = _Storage(key, np.dtype(_TYPES.get(kind, np.uint8)))
        return self.storages[key]

    def _tensor(
        self, storage: _Storage, offset: int, shape: tuple, strides: tuple, *_: Any
    ) -> Stored:
        def read() -> np.ndarray:
            size, data = storage.dtype.itemsize, self._read_storage(storage.key)
            # Unlike `as_strided`, this checks that the view lies within the data.
            steps = [stride * size for stride in strides]
            return np.ndarray(shape, storage.dtype, data, offset * size, steps).copy()

        return Stored(tuple(shape), read)


def load(path: Path) -> Any:
    """The saved object, with a `Stored` for each tensor."""
    return _load_archive(path) if zipfile.is_zipfile(path) else _load_old_format(path)


def _load_archive(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        pickled = archive.read(name)

    def read_storage(key: str) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{name.removesuffix('.pkl')}/{key}")

    return _Unpickler(io.BytesIO(pickled), read_storage).load()


def _load_old_format(path: Path) -> Any:
    """Before PyTorch 1.6: five pickles, then each storage after its length."""
    places: dict[str, tuple[int, int]] = {}

    def read_storage(key: str) -> bytes:
        with path.open("rb") as file:
            file.seek(places[key][0])
            return file.read(places[key][1])

    with path.open("rb") as file:
        readers = [_Unpickler(file, read_storage) for _ in range(5)]
        if readers[0].load() != _OLD_FORMAT_MAGIC:
            raise ValueError("torch.save did not write it")
        _, _, content, keys = (reader.load() for reader in readers[1:])
        for key in keys:
            size = int.from_bytes(file.read(8), "little") * readers[3].storages[key].dtype.itemsize
            places[key] = file.tell(), size
            file.seek(size, io.SEEK_CUR)
    return content

"""An exported model on disk: ONNX graphs, one file of weights and a manifest."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from sameval_models.errors import SamevalError
from sameval_models.storage import check_format, read_json, sha256, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.bin"

IMAGE_SIDE = 1024
"""The encoder sees the image resized to this long side."""
GRID = 64
"""Image tokens to a side."""
LOGIT_SIDE = 256
"""Logits to a side, before they are resized to the image."""
CANDIDATES = 3
"""Masks for each point."""

Variant = Literal["fp16", "cpu"] | None
"""A form of a graph: in mixed precision, or in fp32 and laid out for a CPU."""


def graph_file(name: str, variant: Variant = None) -> str:
    return f"{name}.{variant}.onnx" if variant else f"{name}.onnx"


@dataclass(frozen=True)
class Manifest:
    architecture: str
    source: str
    sha256: str
    """The checkpoint's hash. It is the model's identity in run folders and heads."""
    files: dict[str, str] = field(hash=False)
    """The hash of each exported file, by name."""
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class ExportedModel:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest. It is written last, so an unfinished export has none."""
        path = folder / MANIFEST
        if not path.exists():
            raise SamevalError(f"{folder} is not an exported model: it has no {MANIFEST}.")
        mend = "Delete that folder and export the model again."
        content = read_json(path, mend)
        check_format(content, FORMAT_VERSION, path, mend)
        try:
            return cls(folder, Manifest(**{**content, "files": dict(content["files"])}))
        except (KeyError, TypeError, ValueError) as error:
            raise SamevalError(f"{path} is damaged ({error}). {mend}") from error

    def write_manifest(self) -> None:
        write_json(self.folder / MANIFEST, asdict(self.manifest), indent=2)

    def damaged_files(self) -> list[Path]:
        wanted = {self.folder / name: value for name, value in self.manifest.files.items()}
        return [path for path in wanted if not path.is_file() or sha256(path) != wanted[path]]

    def verify(self) -> None:
        if damaged := self.damaged_files():
            raise SamevalError(
                f"Missing or damaged: {', '.join(map(str, damaged))}. Mend it by running "
                f"`sameval export` again for {self.manifest.source}, with --output {self.folder}."
            )

"""An exported model on disk: ONNX graphs, one file of weights and a manifest."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

from sameval_models.errors import DamagedError, SamevalError
from sameval_models.families import FAMILIES, SAM1, Family
from sameval_models.folders import FolderKind
from sameval_models.storage import sha256

MANIFEST = "manifest.json"
WEIGHTS = "weights.bin"
UNFINISHED = ".unfinished"
EXPORT = FolderKind(
    "an exported model", MANIFEST, 2, "Export the model again.", marks=(UNFINISHED,)
)

IMAGE_SIDE = 1024
"""The encoder sees a square of this side."""
GRID = 64
"""Image tokens to a side."""
LOGIT_SIDE = 256
"""Logits to a side, before they are resized to the image."""
CANDIDATES = 3
"""Masks for each point of a grid."""

Layout = Literal["cpu", "cuda", "webgpu"]
"""The kind of device that a graph is written for. All layouts compute the same."""


class GraphFile(NamedTuple):
    graph: str
    layout: Layout | None = None
    """None if it suits every device."""
    precision: str = "fp32"

    @property
    def name(self) -> str:
        parts = [self.graph, self.layout, None if self.precision == "fp32" else self.precision]
        return ".".join([*filter(None, parts), "onnx"])


GRAPH_FILES = [
    GraphFile("encoder", "cpu"),
    GraphFile("encoder", "cuda"),
    GraphFile("encoder", "webgpu"),
    GraphFile("encoder", precision="fp16"),
    GraphFile("context"),
    GraphFile("context", "cpu"),
    GraphFile("decoder"),
    GraphFile("decoder", "cpu"),
    GraphFile("upscaler"),
    GraphFile("upscaler", "cpu"),
    GraphFile("upscaler", precision="fp16"),
    GraphFile("mask_embedder"),
    GraphFile("prompt_context"),
    GraphFile("prompt_decoder"),
    GraphFile("prompt_upscaler"),
]
"""What every export of today's format holds."""
INT8_ENCODER = GraphFile("encoder", "cpu", "int8")
"""Exported only when asked for."""


@dataclass(frozen=True)
class Manifest:
    architecture: str
    source: str
    sha256: str
    """The checkpoint's hash. It is the model's identity in run folders and heads."""
    files: dict[str, str] = field(hash=False)
    """The hash of each exported file, by name."""
    family: str = SAM1.name
    format_version: int = EXPORT.format_version

    def is_current(self) -> bool:
        """Whether it has all that this release would export."""
        names = [WEIGHTS, *(file.name for file in GRAPH_FILES)]
        return self.format_version == EXPORT.format_version and self.files.keys() >= set(names)


@dataclass(frozen=True)
class ExportedModel:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest. It is written last, so an unfinished export has none."""
        content = EXPORT.read(folder)
        try:
            manifest = Manifest(**{**content, "files": dict(content["files"])})
            FAMILIES[manifest.family]
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedError(
                f"{folder / MANIFEST} is damaged ({error}). {EXPORT.mend}"
            ) from error
        return cls(folder, manifest)

    @property
    def family(self) -> Family:
        return FAMILIES[self.manifest.family]

    def path(self, graph: str, layout: Layout, precision: str) -> Path:
        """The file that runs `graph` best on that device. Only the encoder must be `precision`."""
        if precision == "fp16":  # Only CUDA gains from it, so every device gets CUDA's graphs.
            layout = "cuda"
        choices = [GraphFile(graph, None, precision), GraphFile(graph, layout, precision)]
        if graph != "encoder":
            choices = [GraphFile(graph, layout), *choices, GraphFile(graph)]
        elif self.manifest.format_version == 1 and precision == "fp32":
            # Its `encoder.onnx` is wrong on CUDA and on WebGPU. The CPU's is right everywhere.
            choices = [GraphFile(graph, "cpu")]
        for file in choices:
            if file.name in self.manifest.files:
                return self.folder / file.name
        option = " --precision int8" if precision == "int8" else ""
        raise SamevalError(f"{self.folder} has no {choices[-1].name}. {self._mend(option)}")

    def write_manifest(self) -> None:
        EXPORT.write(self.folder, asdict(self.manifest))

    def damaged_files(self) -> list[Path]:
        wanted = {self.folder / name: value for name, value in self.manifest.files.items()}
        return [path for path in wanted if not path.is_file() or sha256(path) != wanted[path]]

    def verify(self) -> None:
        if damaged := self.damaged_files():
            raise SamevalError(
                f"Missing or damaged: {', '.join(map(str, damaged))}. {self._mend()}"
            )

    def _mend(self, option: str = "") -> str:
        return (
            f"Run `sameval export{option}` again for {self.manifest.source}, "
            f"with --output {self.folder}."
        )

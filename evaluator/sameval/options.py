"""Which images to use and what to run them on, declared once for the CLI and the API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from sameval.data.catalog import DATASETS
from sameval_models.errors import SamevalError

PathName = str | PathLike[str]
MAX_WORKERS = 256


def _option(default: Any, metavar: str, text: str, *flags: str) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text, "flags": flags})


def each(values: str | Sequence[str]) -> list[str]:
    """The values of a repeatable option, which may be given as one string."""
    return [values] if isinstance(values, str) else list(dict.fromkeys(values))


@dataclass(frozen=True)
class Data:
    """Named datasets, or any pairs of images and ground truth."""

    dataset: str | Sequence[str] = _option((), "NAME", f"{', '.join(DATASETS)}. Repeatable.")
    root: PathName | None = _option(
        None, "DIR", "Where the datasets are. By default SAMEVAL_DATA, or ./data."
    )
    split: str | None = _option(None, "NAME", "test, train or val. By default test; train for fit.")
    images: PathName | None = _option(None, "DIR", "Your own photos, in place of a dataset.")
    ground_truth: PathName | None = _option(None, "DIR", "Their masks, under the same stems.")
    limit: int | None = _option(None, "N", "Use only the first N images, by name.")
    list_file: PathName | None = _option(None, "FILE", "Use only the images listed.", "--list")

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise SamevalError(f"--limit must be at least 1, not {self.limit}.")
        if (self.images is None) != (self.ground_truth is None):
            raise SamevalError("--images and --ground-truth go together.")
        if self.images and self.dataset:
            raise SamevalError("Give either --dataset or --images, not both.")


@dataclass(frozen=True)
class Compute:
    """The model, and where it runs."""

    model: PathName | None = _option(
        None,
        "NAME|DIR",
        "vit_b, vit_l, vit_h (the default) or an exported folder.",
        "--model",
        "--model-type",
    )
    checkpoint: PathName | None = _option(None, "FILE", "Your own weights: safetensors or .pth.")
    device: str | Sequence[str] = _option(
        (), "NAME", "auto (the default), cpu or cuda[:N]. Repeat it to use several GPUs."
    )
    precision: str = _option("fp32", "NAME", "fp32 or fp16.")
    workers: int | None = _option(
        None, "N", "Processes to share the images. One a device if unset."
    )
    scheduler: str | None = _option(None, "ADDRESS", "Run on this Dask scheduler's workers.")

    def __post_init__(self) -> None:
        devices = len(each(self.device)) or 1
        if self.workers is not None and not devices <= self.workers <= MAX_WORKERS:
            raise SamevalError(
                f"--workers must be from {devices} to {MAX_WORKERS}, not {self.workers}."
            )
        if self.scheduler and (self.workers or devices > 1):
            raise SamevalError("--scheduler takes no --workers, and one --device at most.")

    def one_device(self) -> str:
        """The device of a command that does not spread its work."""
        names = each(self.device) or ["auto"]
        if len(names) > 1 or self.workers or self.scheduler:
            raise SamevalError("This command takes one --device, and no workers.")
        return names[0]

"""Which images to use and what to run them on, declared once for the CLI and the API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from sameval.core.arguments import check_fields
from sameval_models.catalog import CATALOG, DEFAULT_MODEL
from sameval_models.errors import SamevalError, check_choice

PathName = str | PathLike[str]

MAX_WORKERS = 256
PRECISIONS = ("fp32", "fp16", "int8")
SHADOW = "shadow"


def _option(default: Any, metavar: str, text: str, *flags: str) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text, "flags": flags})


def each(values: object) -> list[Any]:
    """The values of a repeatable option, which may be given as one value."""
    if isinstance(values, Sequence) and not isinstance(values, str):
        return list(dict.fromkeys(values))
    return [] if values is None else [values]


@dataclass(frozen=True)
class Data:
    """Named datasets, or any pairs of images and ground truth."""

    dataset: str | Sequence[str] = _option((), "NAME", "{datasets}. Repeatable.")
    root: PathName | None = _option(
        None, "DIR", "Where the datasets are. By default SAMEVAL_DATA, or ./data."
    )
    split: str | None = _option(None, "NAME", "test, train or val. By default test; train for fit.")
    images: PathName | None = _option(None, "DIR", "Your own photos, in place of a dataset.")
    ground_truth: PathName | None = _option(None, "DIR", "Their masks, under the same stems.")
    limit: int | None = _option(None, "N", "Use only the first N images, by name.")
    list_file: PathName | None = _option(None, "FILE", "Use only the images listed.", "--list")
    dataset_name: str | None = _option(None, "TEXT", "What tables call your own photos.")
    target: str | None = _option(None, "NAME", "What the masks are of, if not of shadows.")

    def __post_init__(self) -> None:
        check_fields(self)
        if self.limit is not None and self.limit < 1:
            raise SamevalError(f"--limit must be at least 1, not {self.limit}.")
        if (self.images is None) != (self.ground_truth is None):
            raise SamevalError("--images and --ground-truth go together.")
        if self.images and self.dataset:
            raise SamevalError(
                "Give either --dataset or --images, not both. --dataset-name names your own."
            )
        if self.dataset_name and self.dataset:
            raise SamevalError("--dataset-name goes with --images, not with --dataset.")


@dataclass(frozen=True)
class Compute:
    """The model, and where it runs."""

    model: PathName | Sequence[PathName] | None = _option(
        None,
        "NAME",
        f"{', '.join(CATALOG)}, or an exported folder. By default {DEFAULT_MODEL}.",
        "--model",
        "--model-type",
    )
    checkpoint: PathName | None = _option(
        None, "FILE", "Your own weights: safetensors, or what torch.save wrote."
    )
    device: str | Sequence[str] = _option(
        (), "NAME", "auto (the default), cpu, cuda, cuda:N or webgpu. Repeat it for several GPUs."
    )
    precision: str = _option("fp32", "NAME", "fp32, fp16 (for CUDA) or int8 (for SAM on a CPU).")
    workers: int | None = _option(
        None, "N", "Processes to share the images. One a device if unset."
    )
    scheduler: str | None = _option(None, "ADDRESS", "Run on this Dask scheduler's workers.")
    tls_ca_file: PathName | None = _option(None, "FILE", "The scheduler's certificate authority.")
    tls_cert: PathName | None = _option(None, "FILE", "This client's certificate.")
    tls_key: PathName | None = _option(None, "FILE", "Its private key, if in a file of its own.")

    def __post_init__(self) -> None:
        check_fields(self)
        check_choice("--precision", self.precision, PRECISIONS)
        devices = len(self.devices)
        if self.workers is not None and not devices <= self.workers <= MAX_WORKERS:
            raise SamevalError(
                f"--workers must be from {devices} to {MAX_WORKERS}, not {self.workers}."
            )
        if self.scheduler and (self.workers or devices > 1):
            raise SamevalError("--scheduler takes no --workers, and one --device at most.")
        tls = self.tls_ca_file or self.tls_cert or self.tls_key
        if tls and not (self.scheduler and self.tls_ca_file and self.tls_cert):
            raise SamevalError("--tls-ca-file and --tls-cert go together, and with --scheduler.")
        if self.checkpoint and len(self.models) > 1:
            raise SamevalError("--checkpoint goes with one --model at most.")

    @property
    def devices(self) -> list[str]:
        return each(self.device) or ["auto"]

    @property
    def models(self) -> list[PathName]:
        return each(self.model)

    def one_model(self) -> PathName | None:
        if len(self.models) > 1:
            raise SamevalError("Only `run` takes more than one --model.")
        return next(iter(self.models), None)

    def one_device(self) -> str:
        """The device of a command that does not spread its work."""
        if len(self.devices) > 1 or self.workers or self.scheduler:
            raise SamevalError("This command takes one --device, and no workers.")
        return self.devices[0]
